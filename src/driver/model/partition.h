#pragma once

#include "driver/model/network.h"

namespace tenloom::driver {

/// Stages that make one kernel. The function's parameters are buffers, and then sizes.
struct Part {
  ir::PrimFuncRef func;
  std::string label;
  bool is_constant = false;
};

/// In an order in which they can run. A weighted sum takes its padding and its epilogue. Any other
/// stage joins its readers, so that norms and attention stay whole.
std::vector<Part> partition(const Network& network);

}  // namespace tenloom::driver
