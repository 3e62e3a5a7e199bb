// The public C++ face of tensor expressions.
#include "tenloom/te.h"

#include "ir/build.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "te/tensor.h"

namespace tenloom::te {

using enum ir::BinaryOp;

/// Converts between the public handles and the IR's nodes.
struct Nodes {
  template <class T>
  static Ref<const T> as(const Ref<const Object>& node) {
    return static_cast<const T*>(node.get());
  }
  static ir::Expr of(const Expr& e) { return as<ir::ExprNode>(e.node()); }
  static ir::Exprs of(const Exprs& items) {
    return ir::transformed(items, [](const Expr& e) { return of(e); });
  }
  static ir::TensorRef of(const Tensor& tensor) { return as<ir::SymbolicTensor>(tensor.node()); }
  static Expr expr(const ir::Expr& e) { return Expr(Ref<const Object>(e)); }
  static Tensor tensor(const ir::TensorRef& t) { return Tensor(t); }

  static Expr binary(ir::BinaryOp op, const Expr& a, const Expr& b) {
    return expr(graph::checked_binary(op, of(a), of(b)));
  }
  static Expr reduce(ir::BinaryOp op, const Expr& value, const std::vector<Axis>& axes) {
    const ir::Axes steps =
        ir::transformed(axes, [](const Axis& axis) { return as<ir::Axis>(axis.axis_); });
    return expr(
        graph::reduce(ir::make_reducer(op, value.dtype()), {of(value)}, steps, nullptr, {})[0]);
  }
};

std::string Handle::script() const { return to_string(Nodes::as<ir::Node>(node_)); }

Expr::Expr(bool value) : Handle(ir::bool_constant(value)) {}
Expr::Expr(int32_t value) : Handle(ir::constant(kInt32, value)) {}
Expr::Expr(int64_t value) : Handle(ir::constant(kInt64, value)) {}
Expr::Expr(float value) : Handle(ir::float_constant(kFloat32, value)) {}
Expr::Expr(double value) : Handle(ir::float_constant(kFloat64, value)) {}

DType Expr::dtype() const { return Nodes::of(*this)->dtype; }
Expr Expr::astype(DType dtype) const { return Nodes::expr(ir::cast(dtype, Nodes::of(*this))); }

Axis::Axis(const Expr& begin, const Expr& end, std::string name)
    : Axis(graph::reduce_axis(std::move(name), Nodes::of(begin), Nodes::of(end))) {}
Axis::Axis(const Ref<const Object>& axis)
    : Expr(Nodes::expr(Nodes::as<ir::Axis>(axis)->var)), axis_(axis) {}

Exprs Tensor::shape() const { return ir::transformed(Nodes::of(*this)->shape, Nodes::expr); }
DType Tensor::dtype() const { return Nodes::of(*this)->dtype; }
Expr Tensor::at(const Exprs& indices) const {
  return Nodes::expr(graph::read(Nodes::of(*this), Nodes::of(indices)));
}

Expr var(std::string name, DType dtype) { return Nodes::expr(graph::var(std::move(name), dtype)); }

Tensor placeholder(const Exprs& shape, DType dtype, std::string name) {
  return Nodes::tensor(graph::placeholder(std::move(name), Nodes::of(shape), dtype));
}

Tensor compute_from_indices(const Exprs& shape, const std::function<Expr(const Exprs&)>& formula,
                            std::string name) {
  ir::Axes axes;
  for (const Expr& extent : shape)
    axes.push_back(graph::spatial_axis(concat('i', axes.size()), Nodes::of(extent)));
  const Expr value = formula(
      ir::transformed(axes, [](const ir::AxisRef& axis) { return Nodes::expr(axis->var); }));
  return Nodes::tensor(graph::compute(std::move(name), axes, {Nodes::of(value)})[0]);
}

Expr sum(const Expr& value, const std::vector<Axis>& axes) {
  return Nodes::reduce(kAdd, value, axes);
}
Expr min(const Expr& value, const std::vector<Axis>& axes) {
  return Nodes::reduce(kMin, value, axes);
}
Expr max(const Expr& value, const std::vector<Axis>& axes) {
  return Nodes::reduce(kMax, value, axes);
}

Expr minimum(const Expr& a, const Expr& b) { return Nodes::binary(kMin, a, b); }
Expr maximum(const Expr& a, const Expr& b) { return Nodes::binary(kMax, a, b); }
Expr floordiv(const Expr& a, const Expr& b) { return Nodes::binary(kFloorDiv, a, b); }
Expr floormod(const Expr& a, const Expr& b) { return Nodes::binary(kFloorMod, a, b); }
Expr operator+(const Expr& a, const Expr& b) { return Nodes::binary(kAdd, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return Nodes::binary(kSub, a, b); }
Expr operator*(const Expr& a, const Expr& b) { return Nodes::binary(kMul, a, b); }
Expr operator&(const Expr& a, const Expr& b) { return Nodes::binary(kAnd, a, b); }
Expr operator|(const Expr& a, const Expr& b) { return Nodes::binary(kOr, a, b); }
Expr operator^(const Expr& a, const Expr& b) { return Nodes::binary(kXor, a, b); }
Expr operator<<(const Expr& a, const Expr& b) { return Nodes::binary(kShiftLeft, a, b); }
Expr operator>>(const Expr& a, const Expr& b) { return Nodes::binary(kShiftRight, a, b); }
Expr operator==(const Expr& a, const Expr& b) { return Nodes::binary(kEq, a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return Nodes::binary(kNe, a, b); }
Expr operator<(const Expr& a, const Expr& b) { return Nodes::binary(kLt, a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return Nodes::binary(kLe, a, b); }
Expr operator>(const Expr& a, const Expr& b) { return Nodes::binary(kLt, b, a); }
Expr operator>=(const Expr& a, const Expr& b) { return Nodes::binary(kLe, b, a); }
Expr operator-(const Expr& a) { return Nodes::expr(ir::negate(Nodes::of(a))); }
Expr operator!(const Expr& a) { return Nodes::expr(ir::logical_not(Nodes::of(a))); }

Expr operator/(const Expr& a, const Expr& b) {
  if (!a.dtype().is_float() && !b.dtype().is_float()) {
    fail(ErrorKind::kType, "`/` on the integers ", a.script(), " and ", b.script(),
         " is ambiguous: use floordiv, or astype for a float");
  }
  return Nodes::binary(kDiv, a, b);
}

Expr if_then_else(const Expr& condition, const Expr& a, const Expr& b) {
  return Nodes::expr(ir::if_then_else(Nodes::of(condition), Nodes::of(a), Nodes::of(b)));
}

Expr call(std::string_view function, const Exprs& args) {
  const auto op = ir::enum_named<ir::Intrinsic>(function);
  if (op < ir::Intrinsic::kPopcount) ir::throw_unknown_name(function);
  return Nodes::expr(ir::call(op, Nodes::of(args)));
}

}  // namespace tenloom::te
