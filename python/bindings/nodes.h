// IR nodes in Python: one bound class, and a Python subclass of it for each kind.
#pragma once

#include "ir/nodes.h"
#include "objects.h"

namespace tenloom::python {

/// The node as an instance of the Python class for its kind, or None if it is null.
nb::object wrap_node(const ir::NodeRef& node);

template <class T>
constexpr auto python_name() {
  using nb::detail::const_name;
  if constexpr (std::is_same_v<T, ir::Var>)
    return const_name("tenloom.tirx.expr.Var");
  else if constexpr (std::is_base_of_v<ir::ExprNode, T>)
    return const_name("tenloom.tirx.expr.PrimExpr");
  else if constexpr (std::is_base_of_v<ir::StmtNode, T>)
    return const_name("tenloom.tirx.stmt.Stmt");
  else if constexpr (std::is_base_of_v<ir::Operation, T>)
    return const_name("tenloom.te.tensor.Operation");
  else if constexpr (std::is_same_v<T, ir::Axis>)
    return const_name("tenloom.tirx.expr.IterVar");
  else if constexpr (std::is_same_v<T, ir::Buffer>)
    return const_name("tenloom.tirx.buffer.Buffer");
  else if constexpr (std::is_same_v<T, ir::PrimFunc>)
    return const_name("tenloom.tirx.function.PrimFunc");
  else if constexpr (std::is_same_v<T, ir::SymbolicTensor>)
    return const_name("tenloom.te.tensor.Tensor");
  else
    return const_name("tenloom._node.Node");
}

}  // namespace tenloom::python

// NOLINTBEGIN(readability-identifier-naming)
template <std::derived_from<tenloom::ir::Node> T>
struct nanobind::detail::type_caster<tenloom::Ref<const T>> {
  NB_TYPE_CASTER(tenloom::Ref<const T>, tenloom::python::python_name<T>())

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const auto* node = tenloom::python::held<const tenloom::ir::Node>(source);
    value = node ? node->template as<T>() : nullptr;
    return static_cast<bool>(value);
  }

  static handle from_cpp(const Value& node, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return tenloom::python::for_python(handle(),
                                       [&] { return tenloom::python::wrap_node(node).release(); });
  }
};
// NOLINTEND(readability-identifier-naming)
