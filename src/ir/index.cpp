#include "ir/index.h"

#include "ir/build.h"
#include "ir/printer.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

bool is_wide_signed(DType dtype) { return dtype.is_signed() && dtype.bits >= 32; }

Expr exact_condition(const Expr& e);

/// Null unless `e` is made of indices alone.
Expr exact(const Expr& e) {
  if (e->dtype.is_index()) return e;
  if (!is_wide_signed(e->dtype)) return nullptr;
  if (const auto* imm = e.as<IntImm>()) return index_constant(imm->value);
  if (const auto* conversion = e.as<Cast>()) {
    return conversion->value->dtype.is_signed() ? exact(conversion->value) : nullptr;
  }
  if (const auto* op = e.as<Binary>()) {
    const Expr a = exact(op->a);
    const Expr b = a ? exact(op->b) : nullptr;
    return b ? binary(op->op, a, b) : nullptr;
  }
  const auto* intrinsic = e.as<Call>();
  if (!intrinsic) return nullptr;
  if (intrinsic->op == Intrinsic::kAbs) {
    const Expr value = exact(intrinsic->args[0]);
    return value ? max(value, negate(value)) : nullptr;
  }
  if (intrinsic->op != Intrinsic::kSelect && intrinsic->op != Intrinsic::kIfThenElse)
    return nullptr;
  const Expr condition = exact_condition(intrinsic->args[0]);
  const Expr a = condition ? exact(intrinsic->args[1]) : nullptr;
  const Expr b = a ? exact(intrinsic->args[2]) : nullptr;
  return b ? select(condition, a, b) : nullptr;
}

Expr exact_condition(const Expr& e) {
  if (const Call* negation = as_call(e, Intrinsic::kNot)) {
    const Expr value = exact_condition(negation->args[0]);
    return value ? logical_not(value) : nullptr;
  }
  const auto* op = e.as<Binary>();
  if (!op) return nullptr;
  const auto convert = op->a->dtype.is_bool() ? exact_condition : exact;
  const Expr a = convert(op->a);
  const Expr b = a ? convert(op->b) : nullptr;
  return b ? binary(op->op, a, b) : nullptr;
}

// These functions see trees, so a larger expression, which is all sharing, stays data.
constexpr uint32_t kMaxExactSize = 20000;

}  // namespace

Expr as_data(const VarRef& index_var) { return cast(index_var->declared, index_var); }

Expr as_index(const Expr& e) {
  if (!e->dtype.is_integer() && !e->dtype.is_bool()) {
    fail(ErrorKind::kType, "expected an integer index, got ", e, " of dtype ", e->dtype);
  }
  Expr converted = e->size <= kMaxExactSize ? exact(e) : nullptr;
  if (converted) return converted;
  // The upper half of uint64 would become negative, and so it still fails a bounds check.
  return cast(kIndex, e);
}

Expr as_guard(const Expr& condition) {
  if (condition->size > kMaxExactSize) return condition;
  if (Expr converted = exact_condition(condition)) return converted;
  if (const Call* negation = as_call(condition, Intrinsic::kNot)) {
    return logical_not(as_guard(negation->args[0]));
  }
  const auto* op = condition.as<Binary>();
  if (!op || !op->a->dtype.is_bool()) return condition;
  return binary(op->op, as_guard(op->a), as_guard(op->b));
}

}  // namespace tenloom::ir
