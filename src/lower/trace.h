// Debugging output for the steps of a compilation.
#pragma once

#include <chrono>
#include <string_view>

#include "ir/nodes.h"

namespace tenloom::lower {

/// Reports the steps of a compilation on standard error, as the variable TENLOOM_DEBUG asks. It is
/// a list of `time` for each step's duration, `ir` for its result, and `verify` to check that.
class Trace {
 public:
  /// Call after each step. `result` may be null.
  void step(std::string_view name, const ir::PrimFuncRef& result = nullptr);

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace tenloom::lower
