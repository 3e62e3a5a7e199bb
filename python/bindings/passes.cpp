// What users' own passes are made of.
#include "lower/passes.h"

#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "lower/sink_buffers.h"
#include "nodes.h"
#include "runtime/text.h"

namespace tenloom::python {

using namespace ir;

void bind_passes(nb::module_& m) {
  m.def("children", [](const NodeRef& node) {
    std::vector<NodeRef> children;
    map_children(node, [&](const NodeRef& child) { return children.emplace_back(child); });
    return children;
  });
  m.def("map_children", [](const NodeRef& node, const nb::callable& change) {
    const NodeRef result = map_children(node, [&](const NodeRef& child) {
      NodeRef changed;
      const bool fits =
          nb::try_cast(change(child), changed) &&
          (child.as<ExprNode>()   ? changed.as<ExprNode>() &&
                                        changed.as<ExprNode>()->dtype == child.as<ExprNode>()->dtype
           : child.as<StmtNode>() ? changed.as<StmtNode>() != nullptr
                                  : changed->kind == child->kind);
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
