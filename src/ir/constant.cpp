// Constant folding, with each dtype's own wrapping and rounding.
#include "ir/constant.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/text.h"

namespace tenloom::ir {
namespace {

using Wide = __int128;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct FloatFormat {
  int precision;     // Significant bits, the hidden one included.
  int max_exponent;  // The largest finite value is below 2^max_exponent.

  int min_exponent() const { return 3 - max_exponent; }
  double max() const { return std::ldexp(1 - std::ldexp(1.0, -precision), max_exponent); }
};

FloatFormat format_of(DType dtype) {
  if (dtype.code == kDLBfloat) return {8, 128};
  if (dtype.bits == 16) return {11, 16};
  return dtype.bits == 32 ? FloatFormat{24, 128} : FloatFormat{53, 1024};
}

/// The exponent of the last significant bit of `value` in `format`.
int unit_exponent(FloatFormat format, double value) {
  int exponent = 0;
  std::frexp(value, &exponent);
  return std::max(exponent, format.min_exponent()) - format.precision;
}

double round_to(DType dtype, long double value) {
  if (!std::isfinite(value)) return static_cast<double>(value);
  const FloatFormat format = format_of(dtype);
  const int unit = unit_exponent(format, static_cast<double>(value));
  const auto rounded = static_cast<double>(std::ldexp(std::rint(std::ldexp(value, -unit)), unit));
  return std::abs(rounded) > format.max() ? std::copysign(kInfinity, rounded) : rounded;
}

/// Truncates `value` to the bits of `dtype`, and then extends it by sign or by zeros.
int64_t wrap(DType dtype, Wide value) {
  if (dtype.is_bool()) return value != 0 ? 1 : 0;
  const int spare = 64 - dtype.bits;
  const uint64_t top = static_cast<uint64_t>(value) << spare;
  return dtype.is_signed() ? static_cast<int64_t>(top) >> spare
                           : static_cast<int64_t>(top >> spare);
}

Wide exact_value(const IntImm& imm) {
  return imm.dtype.is_signed() ? Wide{imm.value} : Wide{static_cast<uint64_t>(imm.value)};
}

Expr splat(DType dtype, Expr element) {
  return dtype.is_vector() ? Expr(make<Broadcast>(dtype, element)) : element;
}

template <class Number>
bool comparison(BinaryOp op, Number a, Number b) {
  if (op == BinaryOp::kEq) return a == b;
  if (op == BinaryOp::kNe) return a != b;
  return op == BinaryOp::kLt ? a < b : a <= b;
}

Wide integer_operation(BinaryOp op, Wide a, Wide b, int bits) {
  const bool inexact_negative = b != 0 && a % b != 0 && (a < 0) != (b < 0);
  const int count = b < 0 || b > bits ? bits : static_cast<int>(b);
  switch (op) {
    case BinaryOp::kAdd: return a + b;
    case BinaryOp::kSub: return a - b;
    case BinaryOp::kMul:
      return static_cast<Wide>(static_cast<unsigned __int128>(a) *
                               static_cast<unsigned __int128>(b));
    case BinaryOp::kDiv: return b == 0 ? 0 : a / b;
    case BinaryOp::kMod: return b == 0 ? 0 : a % b;
    case BinaryOp::kFloorDiv: return b == 0 ? 0 : a / b - (inexact_negative ? 1 : 0);
    case BinaryOp::kFloorMod: return b == 0 ? 0 : a % b + (inexact_negative ? b : 0);
    case BinaryOp::kMin: return std::min(a, b);
    case BinaryOp::kMax: return std::max(a, b);
    case BinaryOp::kAnd: return a & b;
    case BinaryOp::kOr: return a | b;
    case BinaryOp::kXor: return a ^ b;
    case BinaryOp::kShiftLeft: return a << count;
    case BinaryOp::kShiftRight: return a >> count;
    default: return comparison(op, a, b) ? 1 : 0;
  }
}

double float_operation(BinaryOp op, double a, double b) {
  switch (op) {
    case BinaryOp::kAdd: return a + b;
    case BinaryOp::kSub: return a - b;
    case BinaryOp::kMul: return a * b;
    case BinaryOp::kDiv: return a / b;
    case BinaryOp::kMin: return a < b || std::isnan(a) ? a : b;
    case BinaryOp::kMax: return a > b || std::isnan(a) ? a : b;
    default: bug(info(op).name, " of floats");
  }
}

void require_number(DType dtype) {
  if (!is_numeric_dtype(dtype)) fail(ErrorKind::kType, "there are no constants of dtype ", dtype);
}

}  // namespace

Expr constant(DType dtype, int64_t value) {
  require_number(dtype);
  if (dtype.is_float()) {
    return splat(dtype, make<FloatImm>(dtype.element(), round_to(dtype, value)));
  }
  return splat(dtype, make<IntImm>(dtype.element(), wrap(dtype, value)));
}

Expr float_constant(DType dtype, double value) {
  require_number(dtype);
  if (dtype.is_float()) {
    return splat(dtype, make<FloatImm>(dtype.element(), round_to(dtype, value)));
  }
  Expr converted = fold_cast(dtype.element(), make<FloatImm>(kFloat64, value));
  if (!converted) fail(ErrorKind::kValue, std::to_string(value), " does not fit ", dtype);
  return splat(dtype, converted);
}

Expr min_value(DType dtype) {
  if (dtype.is_float()) return float_constant(dtype, -format_of(dtype).max());
  return constant(dtype, dtype.is_signed() ? INT64_MIN >> (64 - dtype.bits) : 0);
}

Expr max_value(DType dtype) {
  if (dtype.is_float()) return float_constant(dtype, format_of(dtype).max());
  return constant(dtype, dtype.is_signed() ? INT64_MAX >> (64 - dtype.bits) : -1);
}

Expr identity_of(BinaryOp op, DType dtype) {
  switch (op) {
    case BinaryOp::kMul: return constant(dtype, 1);
    case BinaryOp::kAnd: return constant(dtype, -1);
    case BinaryOp::kMin:
      return dtype.is_float() ? float_constant(dtype, kInfinity) : max_value(dtype);
    case BinaryOp::kMax:
      return dtype.is_float() ? float_constant(dtype, -kInfinity) : min_value(dtype);
    default: return constant(dtype, 0);
  }
}

std::optional<int64_t> as_int(const Expr& e) {
  if (const auto* broadcast = e.as<Broadcast>()) return as_int(broadcast->value);
  if (const auto* imm = e.as<IntImm>()) return imm->value;
  return std::nullopt;
}

Expr fold_binary(BinaryOp op, const Expr& a, const Expr& b) {
  const DType dtype = is_comparison(op) ? kBool : a->dtype;
  if (a.as<IntImm>() && b.as<IntImm>()) {
    const Wide result = integer_operation(op, exact_value(*a.as<IntImm>()),
                                          exact_value(*b.as<IntImm>()), dtype.bits);
    if (dtype.is_index() && result != wrap(dtype, result)) {
      fail(ErrorKind::kValue, "an index or a size does not fit in 64 bits");
    }
    return make<IntImm>(dtype, wrap(dtype, result));
  }
  if (!a.as<FloatImm>() || !b.as<FloatImm>()) return nullptr;
  const double x = a.as<FloatImm>()->value;
  const double y = b.as<FloatImm>()->value;
  if (is_comparison(op)) return bool_constant(comparison(op, x, y));
  return float_constant(dtype, float_operation(op, x, y));
}

Expr fold_cast(DType dtype, const Expr& value) {
  if (const auto* imm = value.as<IntImm>()) {
    if (!dtype.is_float()) return constant(dtype, imm->value);
    return make<FloatImm>(dtype, round_to(dtype, static_cast<long double>(exact_value(*imm))));
  }
  const auto* imm = value.as<FloatImm>();
  if (!imm) return nullptr;
  if (dtype.is_float()) return float_constant(dtype, imm->value);
  if (dtype.is_bool()) return bool_constant(imm->value != 0);
  if (!(std::abs(imm->value) < 0x1p64)) return nullptr;
  const auto whole = static_cast<Wide>(imm->value);
  const auto result = make<IntImm>(dtype, wrap(dtype, whole));
  return exact_value(*result) == whole ? Expr(result) : nullptr;
}

uint16_t half_bits(const FloatImm& value) {
  const FloatFormat format = format_of(value.dtype);
  const int fraction_bits = format.precision - 1;
  const int infinity = (2 * format.max_exponent - 1) << fraction_bits;
  const int sign = std::signbit(value.value) ? 0x8000 : 0;
  const double magnitude = std::abs(value.value);
  if (std::isnan(magnitude)) return sign | infinity | 1 << (fraction_bits - 1);
  if (std::isinf(magnitude)) return sign | infinity;
  if (magnitude == 0) return sign;
  // The hidden bit of a normal number carries into the exponent field.
  const int unit = unit_exponent(format, magnitude);
  const int steps = unit + format.precision - format.min_exponent();
  return sign | ((steps << fraction_bits) + static_cast<int>(std::ldexp(magnitude, -unit)));
}

}  // namespace tenloom::ir
