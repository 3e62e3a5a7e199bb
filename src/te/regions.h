// Decides which operations run inside which branch or loop.
#pragma once

#include <map>
#include <vector>

#include "te/tensor.h"

namespace tenloom::te::graph {

/// The whole function, a side of a branch, or the body of a loop.
struct ControlRegion {
  const ir::Operation* owner = nullptr;
  bool is_else = false;

  auto operator<=>(const ControlRegion&) const = default;
};

/// The operations of each region. An operation runs in the innermost region that holds all its
/// users, but outside any loop that it does not depend on. Both `operations` and the lists in the
/// result have producers first.
std::map<ControlRegion, std::vector<ir::OperationRef>> regions_of(
    const std::vector<ir::OperationRef>& operations, const Tensors& results);

}  // namespace tenloom::te::graph
