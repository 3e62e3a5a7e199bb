// Which operations run inside which branch or loop.
#pragma once

#include <map>
#include <vector>

#include "te/tensor.h"

namespace tenloom::te::graph {

/// The whole function, a side of a branch, or the body of a loop.
struct Region {
  const ir::Operation* owner = nullptr;
  bool is_else = false;

  auto operator<=>(const Region&) const = default;
};

/// An operation runs in the innermost region that holds all its users, but outside any loop on
/// which it does not depend. `operations` have producers first, and so does each list.
std::map<Region, std::vector<ir::OperationRef>> regions_of(
    const std::vector<ir::OperationRef>& operations, const Tensors& results);

}  // namespace tenloom::te::graph
