// The runtime's services to generated code.
#pragma once

#include <cstdint>

#include "runtime/thread_pool.h"
#include "tenloom/c_api.h"

namespace tenloom {

/// Every runtime function that generated code calls. The loader passes them as a table, so that a
/// library links to no particular runtime, and can always be opened to check its version. A
/// function that fails records the error, and returns -1 or null.
struct KernelSupport {
  int32_t (*parallel_for)(ParallelTask task, void* closure, int64_t extent, int64_t cycles_each);
  void* (*push_scratch)(int64_t bytes);
  void (*pop_scratch)(void* memory);
  /// Always fails. `place` is such as "axis 0 of 'A'".
  int32_t (*index_error)(const char* place, int64_t index, int64_t extent);
  /// Calls a registered function. On entry, the tag of `result` says what type the caller expects:
  /// none, an integer, a float or a pointer.
  int32_t (*call_global)(const char* name, const TenloomValue* args, int32_t count,
                         TenloomValue* result);
  /// Looks up a C function, first in the library whose memory holds the string `name`, which is the
  /// calling kernel's library, and then in the whole process.
  void* (*find_symbol)(const char* name);
  /// Always fails, with an error of the kind that has this name.
  int32_t (*raise)(const char* kind, const char* message);
  /// The number of threads that a parallel loop may use. Present from ABI version 4.
  int64_t (*thread_count)();
};

extern const KernelSupport kKernelSupport;

}  // namespace tenloom
