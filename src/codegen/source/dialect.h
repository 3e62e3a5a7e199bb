// The words in which the GPUs' kinds of C differ. Another kind is another table.
#pragma once

#include <array>
#include <string_view>

#include "tenloom/device.h"

namespace tenloom::codegen {

/// In each pattern, `$0`, `$1` and so on stand for what its comment lists.
struct Dialect {
  std::string_view extension;  // Of a file of its source.
  std::array<std::string_view, 2>
      prelude;              // Its parts define the types i8 to u64, and the functions tl_*.
  std::string_view kernel;  // The threads along x, y and z, and the blocks for a processor.
  std::string_view global;  // Before the type of a pointer.
  std::string_view unaliased;
  std::string_view run;  // An element's type and a count: a struct of them, `at`. It may be empty.
  std::string_view shared;
  std::string_view
      pool;  // Declares `pool`, the shared memory that a launch asks for. It may be empty.
  std::string_view block_index;   // The axis, as a number and as a letter.
  std::string_view thread_index;  // Likewise.
  std::string_view barrier;
  std::string_view shuffle_down;  // A value and a distance.
  std::string_view float_suffix;  // Of a math function's name.

  static const Dialect& of(DLDeviceType type);
};

}  // namespace tenloom::codegen
