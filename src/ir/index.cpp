// Converting integer expressions and conditions to the exact index type.
#include "ir/index.h"

#include "ir/build.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

bool is_wide_signed(DType dtype) { return dtype.is_signed() && dtype.bits >= 32; }

Expr exact_condition(const Expr& e);

/// `e` in the index type, or null unless it is made of index variables and constants alone.
Expr exact(const Expr& e) {
  if (e->dtype.is_index()) return e;
  if (!is_wide_signed(e->dtype)) return nullptr;
  if (e->dtype.is_vector()) {
    const auto* steps = e.as<Ramp>();
    return steps ? ramp(as_index(steps->base), as_index(steps->stride), e->dtype.lanes) : nullptr;
  }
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

}  // namespace

Expr as_data(const VarRef& var) { return cast(var->declared.with_lanes(var->dtype.lanes), var); }

Expr as_index(const Expr& e) {
  if (!e->dtype.is_integer() && !e->dtype.is_bool()) {
    fail(ErrorKind::kType, "expected an integer index, got ", e, " of dtype ", e->dtype);
  }
  Expr converted = e->size <= kMaxExactSize ? exact(e) : nullptr;
  if (converted) return converted;
  // A uint64 of 2^63 or more becomes negative, and so still fails a bounds check.
  return cast(kIndex.with_lanes(e->dtype.lanes), e);
}

Expr exact_again(const Expr& e) {
  if (e.as<Cast>() && e->dtype.is_index()) return as_index(e.as<Cast>()->value);
  const Call* choice = as_choice(e);
  if (!choice || !(contains<Load>(choice->args[1]) || contains<Load>(choice->args[2])))
    return nullptr;
  // Programs guard subscripts with Select too, and it is free to evaluate only one side.
  return if_then_else(as_guard(choice->args[0]), choice->args[1], choice->args[2]);
}

Stmt with_exact_guard(const Stmt& s) {
  if (const auto* branch = s.as<If>())
    return if_then(as_guard(branch->condition), branch->then_case, branch->else_case);
  if (!s.as<Block>()) return nullptr;
  return with(*s.as<Block>(), [](Block& block) { block.predicate = as_guard(block.predicate); });
}

Expr as_guard(const Expr& condition) {
  if (condition->size > kMaxExactSize || condition->dtype.is_vector()) return condition;
  if (Expr converted = exact_condition(condition)) return converted;
  if (const Call* negation = as_call(condition, Intrinsic::kNot)) {
    return logical_not(as_guard(negation->args[0]));
  }
  const auto* op = condition.as<Binary>();
  if (!op || !op->a->dtype.is_bool()) return condition;
  return binary(op->op, as_guard(op->a), as_guard(op->b));
}

}  // namespace tenloom::ir
