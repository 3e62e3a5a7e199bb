#pragma once

#include <cstdint>

#include "runtime/thread_pool.h"
#include "tenloom/c_api.h"

namespace tenloom {

/// All that generated code asks of the runtime. The loader hands it over as a table, so that a
/// library has no link to any one runtime and can always be opened far enough to be refused.
/// A function that fails records why, and gives -1 or null.
struct KernelSupport {
  int32_t (*parallel_for)(ParallelTask task, void* closure, int64_t extent, int64_t cycles_each);
  void* (*push_scratch)(int64_t bytes);
  void (*pop_scratch)(void* memory);
  /// Always fails. `place` is such as "axis 0 of 'A'".
  int32_t (*index_error)(const char* place, int64_t index, int64_t extent);
  /// Calls a registered function. `result` comes with the tag of what is wanted: none, an integer,
  /// a float or a pointer.
  int32_t (*call_global)(const char* name, const TenloomValue* args, int32_t count,
                         TenloomValue* result);
  /// A C function of the library that holds `name`, or else of the process.
  void* (*find_symbol)(const char* name);
  /// Always fails, with an error of the kind that has this name.
  int32_t (*raise)(const char* kind, const char* message);
  /// Since ABI 4.
  int64_t (*thread_count)();
};

extern const KernelSupport kKernelSupport;

}  // namespace tenloom
