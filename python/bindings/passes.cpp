// Bindings for the traversals and transforms from which users build their own passes.
#include "lower/passes.h"

#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "lower/sink_buffers.h"
#include "nodes.h"
#include "runtime/text.h"

namespace tenloom::python {

using namespace ir;

namespace {

/// An expression must keep its dtype, any statement may replace another, and other nodes must keep
/// their kind.
bool can_replace(const NodeRef& child, const NodeRef& replacement) {
  if (const auto* expr = child.as<ExprNode>()) {
    const auto* new_expr = replacement.as<ExprNode>();
    return new_expr && new_expr->dtype == expr->dtype;
  }
  if (child.as<StmtNode>()) return replacement.as<StmtNode>() != nullptr;
  return replacement->kind == child->kind;
}

}  // namespace

void bind_passes(nb::module_& m) {
  m.def("children", [](const NodeRef& node) {
    std::vector<NodeRef> children;
    map_children(node, [&](const NodeRef& child) { return children.emplace_back(child); });
    return children;
  });
  m.def("map_children", [](const NodeRef& node, const nb::callable& change) {
    const NodeRef result = map_children(node, [&](const NodeRef& child) {
      NodeRef changed;
      const bool fits = nb::try_cast(change(child), changed) && can_replace(child, changed);
      if (!fits)
        fail(ErrorKind::kType, "a pass must replace a ", name_of(child->kind),
             " by a node of the same sort and dtype");
      return changed;
    });
    verify_node(*result);
    return result;
  });
  m.def("as_step", [](const Stmt& s) {
    const Stmt step = s.as<Store>() ? as_step(*s.as<Store>()) : nullptr;
    return step ? step : s;
  });
  m.def("compact_buffers", [](const PrimFuncRef& func) {
    verify(func);
    return lower::compact_buffers(lower::sink_buffers(func));
  });
  m.def("remove_blocks", [](const PrimFuncRef& func) {
    verify(func);
    return lower::remove_blocks(func->body);
  });
}

}  // namespace tenloom::python
