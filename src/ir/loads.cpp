// Collecting unconditional loads, and building bounds conditions.
#include "ir/loads.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/dots.h"
#include "ir/traverse.h"

namespace tenloom::ir {

Exprs unconditional_loads(const NodeRef& node) {
  const Expr e = node.as<ExprNode>();
  if (const Load* read = e.as<Load>() ? e.as<Load>() : as_word_load(e)) {
    const bool is_indirect =
        std::ranges::any_of(read->indices, [](const Expr& index) { return index->is_volatile; });
    return is_indirect ? Exprs{} : Exprs{e};
  }
  if (node->size == 1) return {};
  if (e.as<Let>()) return unconditional_loads(e.as<Let>()->value);
  if (const Call* choice = as_call(e, Intrinsic::kIfThenElse))
    return unconditional_loads(choice->args[0]);
  Exprs found;
  for_each_child(*node, [&](const Node& child) {
    for (const Expr& read : unconditional_loads(&child)) {
      if (std::ranges::none_of(found, [&](const Expr& known) { return same(known, read); }))
        found.push_back(read);
    }
  });
  return found;
}

Expr is_in_bounds(const Load& read) {
  Expr holds = bool_constant(true);
  for (size_t d = 0; d < read.indices.size(); ++d)
    holds = holds & le(0, read.indices[d]) & lt(read.indices[d], read.buffer->shape[d]);
  return holds;
}

}  // namespace tenloom::ir
