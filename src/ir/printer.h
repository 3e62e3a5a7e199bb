// Printing IR as script.
#pragma once

#include <string>

#include "ir/nodes.h"

namespace tenloom::ir {

/// Any node, at any stage of the pipeline, as script.
std::string to_script(const Node& node);

template <std::derived_from<Node> T>
std::string to_string(const Ref<const T>& node) {
  return to_script(*node);
}

}  // namespace tenloom::ir
