// Building expressions and statements: operands are checked and promoted, and constants fold.
#pragma once

#include <optional>
#include <string>

#include "ir/constant.h"
#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::ir {

VarRef make_var(std::string name, DType dtype = kIndex);
/// A new variable with the dtype of `original`, and its name plus `suffix`.
VarRef copy_var(const VarRef& original, const std::string& suffix = "");

/// The dtype in which an operator combines its operands.
DType promote(DType a, DType b);

Expr cast(DType dtype, const Expr& value);
Expr reinterpret(DType dtype, const Expr& value);
/// `value` in each of `lanes` lanes, or `value` itself if it already has that many.
Expr broadcast(const Expr& value, int lanes);
Expr ramp(const Expr& base, const Expr& stride, int lanes);
Expr binary(BinaryOp op, const Expr& a, const Expr& b);
/// A call of an intrinsic for which `is_operator` holds. Its dtype follows from the arguments.
Expr call(Intrinsic op, Exprs args);
Expr load(const BufferRef& buffer, Exprs indices, Expr mask = nullptr);
Expr let(const VarRef& var, const Expr& value, const Expr& body);
/// Returns `use(value)`. Unless it is tiny, `value` is bound by a Let, and so evaluated only once.
Expr with_value(const Expr& value, FunctionRef<Expr(const Expr&)> use);

/// An operand that may be a C++ integer, which takes the other operand's dtype.
class Operand {
 public:
  template <std::derived_from<ExprNode> T>
  Operand(Ref<const T> expr) : expr_(std::move(expr)) {}
  Operand(int64_t number) : number_(number) {}

  /// This operand as an expression. An integer takes the dtype of `other`, or else the index type.
  Expr to_expr_beside(const Operand& other) const {
    return expr_ ? expr_ : constant(other.expr_ ? other.expr_->dtype : kIndex, number_);
  }

 private:
  Expr expr_;
  int64_t number_ = 0;
};

Expr operate(BinaryOp op, const Operand& a, const Operand& b);

// `/` and `%` round down on integers, and `&` and `|` are logical on bools.
Expr operator/(const Operand& a, const Operand& b);
inline Expr operator+(const Operand& a, const Operand& b) { return operate(BinaryOp::kAdd, a, b); }
inline Expr operator-(const Operand& a, const Operand& b) { return operate(BinaryOp::kSub, a, b); }
inline Expr operator*(const Operand& a, const Operand& b) { return operate(BinaryOp::kMul, a, b); }
inline Expr operator%(const Operand& a, const Operand& b) {
  return operate(BinaryOp::kFloorMod, a, b);
}
inline Expr operator&(const Operand& a, const Operand& b) { return operate(BinaryOp::kAnd, a, b); }
inline Expr operator|(const Operand& a, const Operand& b) { return operate(BinaryOp::kOr, a, b); }
inline Expr operator^(const Operand& a, const Operand& b) { return operate(BinaryOp::kXor, a, b); }
inline Expr operator<<(const Operand& a, const Operand& b) {
  return operate(BinaryOp::kShiftLeft, a, b);
}
inline Expr operator>>(const Operand& a, const Operand& b) {
  return operate(BinaryOp::kShiftRight, a, b);
}
inline Expr min(const Operand& a, const Operand& b) { return operate(BinaryOp::kMin, a, b); }
inline Expr max(const Operand& a, const Operand& b) { return operate(BinaryOp::kMax, a, b); }
inline Expr eq(const Operand& a, const Operand& b) { return operate(BinaryOp::kEq, a, b); }
inline Expr ne(const Operand& a, const Operand& b) { return operate(BinaryOp::kNe, a, b); }
inline Expr lt(const Operand& a, const Operand& b) { return operate(BinaryOp::kLt, a, b); }
inline Expr le(const Operand& a, const Operand& b) { return operate(BinaryOp::kLe, a, b); }
/// `a / b` rounded up. `b` must be positive.
inline Expr ceil_div(const Operand& a, const Operand& b) { return (a + b - 1) / b; }

Expr negate(const Expr& value);
inline Expr logical_not(const Expr& value) { return call(Intrinsic::kNot, {value}); }
Expr select(const Expr& condition, const Operand& a, const Operand& b);
Expr if_then_else(const Expr& condition, const Operand& a, const Operand& b);

Expr all_of(const Exprs& conditions);
/// The inverse of all_of: the operands of a chain of `&`, without any that is the constant true.
Exprs conjuncts(const Expr& condition);
Expr product(const Exprs& factors);
/// The row-major position of `indices` in `buffer`.
Expr flat_index(const Buffer& buffer, const Exprs& indices);

inline const Binary* as_binary(const Expr& e, BinaryOp op) {
  const auto* node = e.as<Binary>();
  return node && node->op == op ? node : nullptr;
}
inline const Call* as_call(const Expr& e, Intrinsic op) {
  const auto* node = e.as<Call>();
  return node && node->op == op ? node : nullptr;
}
/// `e` if it is a select or an if_then_else, and otherwise null.
inline const Call* as_choice(const Expr& e) {
  const Call* lazy = as_call(e, Intrinsic::kIfThenElse);
  return lazy ? lazy : as_call(e, Intrinsic::kSelect);
}

ReducerRef make_reducer(BinaryOp op, DType dtype);
/// The operator of a reducer that is one associative and commutative operator, so that its steps
/// may run in any order.
std::optional<BinaryOp> simple_operator(const Reducer& reducer);
/// The initial values of partial results: the true identity of a simple operator, or else the
/// reducer's own. The two differ because a user's `identity` need not be neutral.
Exprs neutral_values(const Reducer& reducer);
/// The reducer that merges partial results, however the steps were divided among them. Null if the
/// reducer is not a simple operator and declares no `merge`.
ReducerRef merger_of(const ReducerRef& reducer);
Exprs apply_reducer(const Reducer& reducer, const Exprs& accumulators, const Exprs& values);

Stmt store(const BufferRef& buffer, Exprs indices, Expr value, Expr mask = nullptr);
/// Recognises an update such as `C[i] = C[i] + x` or `C[i] = max(C[i], x)`, and returns it as a
/// Combine. Returns null for any other store.
Stmt as_step(const Store& write);
/// Flattens nested sequences and drops null statements.
Stmt sequence(const Stmts& statements);
/// The statements of a sequence, or else `s` alone.
Stmts statements_of(const Stmt& s);
inline bool is_empty(const Stmt& s) { return !s || (s.as<Seq>() && s.as<Seq>()->seq.empty()); }
Stmt if_then(const Expr& condition, const Stmt& then_case, const Stmt& else_case = nullptr);
Stmt allocate(const Buffers& buffers, const Stmt& body);

Expr address(const BufferRef& buffer, bool writes, Exprs origin = {}, Exprs extents = {});
Expr element_address(const BufferRef& buffer, Exprs element, bool writes);
Stmt prefetch_of(const BufferRef& buffer, const Exprs& element);
bool is_prefetch(const Stmt& s);
/// The stride of an axis, in elements. It stays symbolic until lowering has fixed the shape.
Expr stride(const BufferRef& buffer, size_t axis);

Expr thread_count();

/// `node` with the folding that the builders above would have applied to its children.
NodeRef folded(const NodeRef& node);

}  // namespace tenloom::ir
