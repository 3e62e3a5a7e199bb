// Promotes the operands of each operator, and picks the precision that it works in.
#include "te/typing/arithmetic.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "te/tensor.h"
#include "te/typing/numbers.h"

namespace tenloom::te {

using ir::BinaryOp;
using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;

namespace {

bool are_integer_numbers(const Typed& a, const Typed& b) {
  return a.is_number() && b.is_number() && !a.dtype().is_float() && !b.dtype().is_float();
}

bool takes_integers(Intrinsic op) {
  using enum Intrinsic;
  return op == kAbs || op == kPopcount || op == kFloor || op == kCeil || op == kTrunc ||
         op == kRound;
}

/// The promoted dtype of the operands that have this strength, if there are any.
std::optional<DType> joined(const Promotion& promotion, const std::vector<Typed>& operands,
                            Strength strength) {
  std::optional<DType> dtype;
  for (const Typed& x : operands) {
    if (x.strength != strength || dtype == x.dtype()) continue;
    if (dtype && !x.is_number())
      dtype = promotion.join(*dtype, x.dtype());
    else if (!dtype || kind_of(x.dtype()) > kind_of(*dtype))
      dtype = x.dtype();
  }
  return dtype;
}

/// The exponent, if the power is best worked out by multiplying.
std::optional<uint64_t> count_of_factors(const Expr& exponent, DType dtype) {
  if (const auto* real = exponent.as<ir::FloatImm>())
    return real->value == 2 ? std::optional<uint64_t>(2) : std::nullopt;
  const auto* whole = exponent.as<ir::IntImm>();
  if (!whole) return std::nullopt;
  const bool is_non_negative = whole->value >= 0 || whole->dtype.is_unsigned();
  if (dtype.is_float() ? whole->value != 2 : !is_non_negative) return std::nullopt;
  return static_cast<uint64_t>(whole->value);
}

}  // namespace

Typed as_number(const Expr& value) {
  return rounded(value, value->dtype == kFloat64 ? kFloat32 : value->dtype, Strength::kNumber);
}

Typed rounded(const Expr& value, DType dtype, Strength strength) {
  return {ir::cast(dtype, value), strength, value->dtype == dtype ? nullptr : value};
}

Typed converted(DType dtype, const Typed& x) {
  const Strength strength = x.strength == Strength::kScalar ? x.strength : Strength::kData;
  if (x.is_number()) return {numbers::cast(dtype, x.unrounded()), strength};
  if (dtype == x.dtype()) return {x.value, strength, x.precise};
  return {ir::cast(dtype, dtype.is_float() ? x.unrounded() : x.value), strength};
}

Common common_type(const Promotion& promotion, const std::vector<Typed>& operands) {
  using enum Strength;
  std::optional<Common> common;
  for (const Strength strength : {kData, kScalar, kWeak, kNumber}) {
    const std::optional<DType> dtype = joined(promotion, operands, strength);
    if (!dtype) continue;
    if (!common) {
      common = {*dtype, strength};
    } else if (kind_of(*dtype) > kind_of(common->dtype)) {
      common->dtype = strength == kScalar ? *dtype : promotion.default_like(*dtype);
      if (promotion.has_weak_arrays()) common->strength = kWeak;
    }
  }
  if (!common) fail(ErrorKind::kValue, "expected at least one operand");
  return *common;
}

Arithmetic::OperatorClass Arithmetic::class_of(BinaryOp op) {
  using enum BinaryOp;
  if (op == kMin || op == kMax) return OperatorClass::kSelecting;
  return ir::is_order_free(op) || op == kSub ? OperatorClass::kModular : OperatorClass::kRounding;
}

Arithmetic::OperatorClass Arithmetic::class_of(Intrinsic op) {
  using enum Intrinsic;
  if (op == kAbs || op == kSelect || op == kIfThenElse) return OperatorClass::kSelecting;
  const bool is_discontinuous = takes_integers(op) || op == kFmod || op == kNextAfter;
  return is_discontinuous ? OperatorClass::kDiscontinuous : OperatorClass::kRounding;
}

Typed Arithmetic::binary(BinaryOp op, const Typed& a, const Typed& b) const {
  if (ir::is_comparison(op)) return compared(op, a, b);
  if (are_integer_numbers(a, b)) return as_number(numbers::binary(op, a.value, b.value));
  const auto build = [&](const Exprs& x) { return graph::checked_binary(op, x[0], x[1]); };
  return applied(class_of(op), build, {a, b}, common_type(promotion_, {a, b}));
}

Typed Arithmetic::divide(const Typed& a, const Typed& b) const {
  Common type = common_type(promotion_, {a, b});
  if (!type.dtype.is_float()) type.dtype = promotion_.quotient(type.dtype);
  const auto build = [](const Exprs& x) { return ir::binary(BinaryOp::kDiv, x[0], x[1]); };
  return applied(OperatorClass::kRounding, build, {a, b}, type);
}

Typed Arithmetic::call(Intrinsic op, const std::vector<Typed>& operands) const {
  const auto build = [&](const Exprs& args) { return ir::call(op, args); };
  Common type = common_type(promotion_, operands);
  const bool is_power = op == Intrinsic::kPow && operands.size() == 2;
  if (is_power) {
    if (Typed power = by_multiplying(operands[0], operands[1], type); power.value) return power;
  }
  if (op == Intrinsic::kNot || (!type.dtype.is_float() && takes_integers(op)))
    return {build(ir::transformed(operands, [](const Typed& x) { return x.value; })),
            type.strength};
  if (type.dtype.is_float()) return applied(class_of(op), build, operands, type);

  if (op == Intrinsic::kFmod && operands.size() == 2)
    return binary(BinaryOp::kMod, operands[0], operands[1]);
  if (is_power && !(type.strength == Strength::kNumber && operands[1].value.as<ir::IntImm>())) {
    fail(ErrorKind::kType,
         "power: an integer takes a constant exponent of 0 or more: cast it with astype");
  }
  type.dtype = promotion_.inexact(ir::transformed(operands, [&](const Typed& x) {
    return x.strength == type.strength ? x.dtype() : type.dtype;
  }));
  return applied(class_of(op), build, operands, type);
}

Typed Arithmetic::choose(Intrinsic op, const Expr& condition, const Typed& a,
                         const Typed& b) const {
  const auto build = [&](const Exprs& x) {
    return graph::with_guard(ir::call(op, {condition, x[0], x[1]}));
  };
  if (are_integer_numbers(a, b)) return as_number(build({a.value, b.value}));
  return applied(OperatorClass::kSelecting, build, {a, b}, common_type(promotion_, {a, b}));
}

Typed Arithmetic::negate(const Typed& x) const {
  if (are_integer_numbers(x, x))
    return binary(BinaryOp::kSub, as_number(ir::constant(kInt32, 0)), x);
  const auto build = [](const Exprs& args) { return ir::negate(args[0]); };
  return applied(OperatorClass::kSelecting, build, {x}, {x.dtype(), x.strength});
}

Typed Arithmetic::applied(OperatorClass op_class, ir::FunctionRef<Expr(const Exprs&)> build,
                          const std::vector<Typed>& operands, Common type) const {
  if (type.strength == Strength::kNumber) {
    return as_number(build(ir::transformed(
        operands, [](const Typed& x) { return numbers::cast(kFloat64, x.unrounded()); })));
  }
  const bool wraps = op_class == OperatorClass::kModular;
  for (const Typed& x : operands) {
    if (!x.is_number() || !x.dtype().is_integer() || !type.dtype.is_integer()) continue;
    if (wraps && promotion_.wraps_numbers()) continue;
    for (const Expr& value : numbers::choices(x.value))
      require_fit_(as_number(value), type.dtype, wraps);
  }
  const bool has_more_bits = std::ranges::any_of(
      operands, [](const Typed& x) { return x.precise && x.dtype().is_half(); });
  const bool widens = op_class == OperatorClass::kSelecting
                          ? has_more_bits
                          : op_class != OperatorClass::kDiscontinuous;
  const DType working = widens && type.dtype.is_half() ? kFloat32 : type.dtype;
  const Exprs args =
      ir::transformed(operands, [&](const Typed& x) { return converted(working, x).value; });
  return rounded(build(args), type.dtype, type.strength);
}

Typed Arithmetic::compared(BinaryOp op, const Typed& a, const Typed& b) const {
  const Common type = common_type(promotion_, {a, b});
  // A comparison's result is never weak, since a bool has no precision to take from other operands.
  const Strength strength = type.strength == Strength::kWeak ? Strength::kData : type.strength;
  if (!a.dtype().is_float() && !b.dtype().is_float()) {
    const auto exact = [](const Typed& x) {
      return x.is_number() ? numbers::unwrapped(x.value) : x.value;
    };
    return {numbers::compare(op, exact(a), exact(b)), strength};
  }
  const DType dtype = type.strength == Strength::kNumber ? kFloat64 : type.dtype;
  return {ir::binary(op, converted(dtype, a).value, converted(dtype, b).value), strength};
}

Typed Arithmetic::by_multiplying(Typed base, const Typed& exponent, Common type) const {
  const std::optional<uint64_t> count = count_of_factors(exponent.unrounded(), type.dtype);
  if (!count) return {};
  if (type.strength != Strength::kNumber) {
    base = converted(type.dtype, base);
    base.strength = type.strength;
  } else if (type.dtype.is_float()) {
    base = as_number(numbers::cast(kFloat64, base.unrounded()));
  }
  if (*count == 0) return {ir::constant(base.dtype(), 1), type.strength};
  Typed result = base;
  for (uint64_t bit = std::bit_floor(*count) >> 1; bit != 0; bit >>= 1) {
    result = binary(BinaryOp::kMul, result, result);
    if (*count & bit) result = binary(BinaryOp::kMul, result, base);
  }
  return result;
}

}  // namespace tenloom::te
