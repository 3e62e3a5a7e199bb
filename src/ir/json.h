// Node graphs as JSON: {"format": "tenloom.ir", "version": 3, "nodes": [...]}. Each node is an
// object with its "kind" and its fields. It refers to earlier nodes by their positions, so sharing
// is kept and the text never nests deeply. The last node is the root.
#pragma once

#include <string>
#include <string_view>

#include "ir/node.h"

namespace tenloom::ir {

std::string save_json(const NodeRef& root);

/// Throws a ValueError that describes the first error in `text`.
NodeRef load_json(std::string_view text);

}  // namespace tenloom::ir
