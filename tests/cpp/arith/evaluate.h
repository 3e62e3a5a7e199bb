// An interpreter that shares no arithmetic with the compiler, to check the simplifier against.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <unordered_map>

#include "ir/nodes.h"
#include "runtime/text.h"

namespace tenloom::testing {

/// Holds every 64-bit integer and every double exactly.
using Number = long double;
using Values = std::unordered_map<ir::NodeRef, Number>;

inline Number wrapped(DType dtype, unsigned __int128 bits) {
  if (dtype.is_bool()) return static_cast<Number>(bits & 1);
  const unsigned __int128 count = static_cast<unsigned __int128>(1) << dtype.bits;
  const auto low = static_cast<__int128>(bits % count);
  const bool is_negative = dtype.is_signed() && low >= static_cast<__int128>(count / 2);
  return static_cast<Number>(is_negative ? low - static_cast<__int128>(count) : low);
}

inline Number float_result(ir::BinaryOp op, Number a, Number b) {
  using enum ir::BinaryOp;
  if (op == kMin || op == kMax) {
    if (std::isnan(a) || std::isnan(b)) return NAN;
    return op == kMin ? std::min(a, b) : std::max(a, b);
  }
  if (op == kAdd) return a + b;
  if (op == kSub) return a - b;
  return op == kMul ? a * b : a / b;
}

inline unsigned __int128 integer_result(ir::BinaryOp op, __int128 a, __int128 b) {
  using enum ir::BinaryOp;
  const __int128 floor_rest = b == 0 ? 0 : (a % b + b) % b;
  switch (op) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return static_cast<unsigned __int128>(a) * b;
    case kDiv: return b == 0 ? 0 : a / b;
    case kMod: return b == 0 ? 0 : a % b;
    case kFloorDiv: return b == 0 ? 0 : (a - floor_rest) / b;
    case kFloorMod: return floor_rest;
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShiftLeft: return a << b;
    default: return a >> b;
  }
}

inline Number evaluate(const ir::Expr& e, const Values& values) {
  using namespace ir;
  if (e.as<Var>()) return values.at(e);
  if (const auto* imm = e.as<IntImm>()) return wrapped(e->dtype, imm->value);
  if (const auto* imm = e.as<FloatImm>()) return imm->value;
  if (const auto* cast = e.as<Cast>())
    return wrapped(e->dtype, static_cast<__int128>(evaluate(cast->value, values)));
  if (const auto* call = e.as<Call>()) {
    const bool holds = evaluate(call->args[0], values) != 0;
    if (call->op == Intrinsic::kNot) return holds ? 0 : 1;
    return evaluate(call->args[holds ? 1 : 2], values);
  }
  const Binary& op = *e.as<Binary>();
  const Number a = evaluate(op.a, values);
  const Number b = evaluate(op.b, values);
  switch (op.op) {
    case BinaryOp::kEq: return a == b ? 1 : 0;
    case BinaryOp::kNe: return a != b ? 1 : 0;
    case BinaryOp::kLt: return a < b ? 1 : 0;
    case BinaryOp::kLe: return a <= b ? 1 : 0;
    default:
      if (e->dtype.is_float()) return float_result(op.op, a, b);
      return wrapped(e->dtype,
                     integer_result(op.op, static_cast<__int128>(a), static_cast<__int128>(b)));
  }
}

/// Tells -0 from 0, and takes all NaNs for one.
inline bool identical(Number a, Number b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

}  // namespace tenloom::testing
