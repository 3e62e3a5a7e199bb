// The spellings in which CUDA, HIP and OpenCL C differ. Another dialect of C is another table.
#pragma once

#include <array>
#include <string_view>

#include "tenloom/device.h"

namespace tenloom::codegen {

/// Some fields are patterns, in which the emitter replaces `$0`, `$1` and so on.
struct Dialect {
  /// The extension of a source file.
  std::string_view extension;
  /// The text that opens the source, in two parts. It defines the types i8 to u64 and the functions
  /// tl_*.
  std::array<std::string_view, 2> prelude;
  /// What precedes a kernel's name. `$0` to `$2` are its threads along x, y and z, and `$3` is how
  /// many blocks must fit a multiprocessor.
  std::string_view kernel;
  /// The qualifier before the type of a pointer to global memory.
  std::string_view global;
  /// The qualifier of a pointer that nothing aliases.
  std::string_view unaliased;
  /// An aligned struct whose array `at` has `$1` elements of type `$0`, for vector loads and
  /// stores. It is empty if the dialect has none.
  std::string_view run;
  /// The qualifiers of an array in shared memory.
  std::string_view shared;
  /// The declaration of `pool`, the dynamic shared memory that a launch asks for. It is empty if
  /// the dialect has none.
  std::string_view pool;
  /// The indices of the block and of the thread. `$0` is the axis as a number, and `$1` as a
  /// letter.
  std::string_view block_index;
  std::string_view thread_index;
  std::string_view barrier;
  /// A warp shuffle of the value `$0` by the distance `$1`.
  std::string_view shuffle_down;
  /// The suffix of a math function's name for float32, as in `expf`.
  std::string_view float_suffix;

  static const Dialect& of(DLDeviceType type);
};

}  // namespace tenloom::codegen
