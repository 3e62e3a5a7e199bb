// Computes float16 and bfloat16 arithmetic in float32, and writes out with integer operations the
// conversions for which the target has no instruction.
//
//     C[i] = A[i] + B[i]   ->   C[i] = narrow(widen(A[i]) + widen(B[i]))
//
// Here a "half" is either 16-bit float, and a "single" is a float32.
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace tenloom::lower {

using namespace ir;

namespace {

constexpr int64_t kSign = 0x80000000;
constexpr int64_t kMagnitude = 0x7fffffff;
constexpr int64_t kInfinity = 0x7f800000;
// The difference of the exponent biases of float32 and float16, in float32's exponent field.
constexpr int64_t kBiasGap = int64_t{127 - 15} << 23;
constexpr int64_t kDroppedBits = 13;  // The fraction bits that float32 has and float16 lacks.

/// The dtype `element` with as many lanes as `e`.
DType like(DType element, const Expr& e) { return element.with_lanes(e->dtype.lanes); }
Expr bits_of(const Expr& single) { return reinterpret(like(kUInt32, single), single); }
Expr single_of(const Expr& bits) { return reinterpret(like(kFloat32, bits), bits); }
Expr widened_bits(const Expr& half) {
  return cast(like(kUInt32, half), reinterpret(like(kUInt16, half), half));
}
Expr half_of(DType dtype, const Expr& bits) {
  return reinterpret(dtype, cast(like(kUInt16, bits), bits));
}

/// Shifts out the low `count` bits, rounding to the nearest and ties to even.
Expr round_off(const Expr& bits, int64_t count) {
  return (bits + ((int64_t{1} << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Expr float16_to_single(const Expr& half) {
  return with_value(widened_bits(half), [](const Expr& bits) {
    const Expr magnitude = bits & 0x7fff;
    const Expr shifted = magnitude << kDroppedBits;
    const Expr subnormal = cast(like(kFloat32, bits), cast(like(kInt32, bits), magnitude)) *
                           float_constant(kFloat32, 0x1p-24);
    const Expr normal_or_special =
        select(lt(magnitude, 0x7c00), shifted + kBiasGap, shifted | kInfinity);
    return single_of(select(lt(magnitude, 0x400), bits_of(subnormal), normal_or_special) |
                     ((bits << 16) & kSign));
  });
}

Expr single_to_float16(const Expr& single) {
  constexpr int64_t kLeastNormal = 0x38800000;
  constexpr int64_t kLeastOverflow = 0x477ff000;
  constexpr int64_t kOneHalf = 0x3f000000;
  return with_value(bits_of(single), [](const Expr& bits) {
    const Expr magnitude = bits & kMagnitude;
    // Adding one half leaves a subnormal's bits, rounded, at the bottom of the fraction.
    const Expr subnormal = bits_of(single_of(magnitude) + float_constant(kFloat32, 0.5)) - kOneHalf;
    const Expr finite = select(lt(magnitude, kLeastNormal), subnormal,
                               round_off(magnitude - kBiasGap, kDroppedBits));
    const Expr special = select(lt(kInfinity, magnitude), constant(bits->dtype, 0x7e00), 0x7c00);
    return half_of(like(kFloat16, bits),
                   select(lt(magnitude, kLeastOverflow), finite, special) | ((bits & kSign) >> 16));
  });
}

Expr single_to_bfloat16(const Expr& single) {
  return with_value(bits_of(single), [](const Expr& bits) {
    const Expr is_nan = lt(kInfinity, bits & kMagnitude);
    return half_of(like(kBFloat16, bits), select(is_nan, (bits >> 16) | 0x40, round_off(bits, 16)));
  });
}

/// Rounds toward zero and marks an inexact result in its last bit, so that rounding it again
/// gives what rounding the double once would.
Expr double_to_odd_single(const Expr& value) {
  return with_value(value, [](const Expr& wide) {
    return with_value(cast(like(kFloat32, wide), wide), [&](const Expr& nearest) {
      const Expr went_up = lt(call(Intrinsic::kAbs, {wide}), call(Intrinsic::kAbs, {nearest}));
      const Expr toward_zero = bits_of(nearest) - cast(like(kUInt32, wide), went_up);
      return single_of(toward_zero | cast(like(kUInt32, wide), ne(wide, nearest)));
    });
  });
}

class HalfExpander {
 public:
  explicit HalfExpander(HalfInstructions instructions) : instructions_(instructions) {}

  Expr operator()(const ExprNode& node) const {
    const Expr e = &node;
    if (const auto* conversion = e.as<Cast>()) {
      if (!e->dtype.is_half() && !conversion->value->dtype.is_half()) return nullptr;
      return narrow(e->dtype, widen(conversion->value));
    }
    if (const auto* op = e.as<Binary>(); op && op->a->dtype.is_half()) {
      return narrow(e->dtype, binary(op->op, widen(op->a), widen(op->b)));
    }
    const auto* op = e.as<Call>();
    if (op && calls_out(op->op)) {
      return with(*op, [this](Call& c) {
        c.args = transformed(c.args, [this](const Expr& x) { return widen(x); });
      });
    }
    if (!op || !e->dtype.is_half() || op->op < Intrinsic::kMulAdd) return nullptr;
    if (op->op == Intrinsic::kNextAfter) return next_after(op->args[0], op->args[1]);
    return narrow(e->dtype,
                  call(op->op, transformed(op->args, [this](const Expr& x) { return widen(x); })));
  }

 private:
  Expr widen(const Expr& value) const {
    if (!value->dtype.is_half()) return value;
    if (const auto* spread = value.as<Broadcast>())
      return broadcast(widen(spread->value), value->dtype.lanes);
    Expr direct = cast(like(kFloat32, value), value);
    if (is_constant(direct)) return direct;
    if (value->dtype.code == kDLBfloat) return single_of(widened_bits(value) << 16);
    return instructions_.float16 ? direct : float16_to_single(value);
  }

  Expr narrow(DType dtype, const Expr& value) const {
    if (!dtype.is_half()) return cast(dtype, value);
    const bool is_double = value->dtype.element() == kFloat64;
    const Expr single =
        is_double ? double_to_odd_single(value) : cast(like(kFloat32, value), value);
    if (dtype.code == kDLBfloat)
      return instructions_.bfloat16 ? cast(dtype, single) : single_to_bfloat16(single);
    return instructions_.float16 ? cast(dtype, single) : single_to_float16(single);
  }

  /// C's nextafter on halves, which adds or subtracts one in their bits.
  Expr next_after(const Expr& start, const Expr& goal) const {
    return with_value(start, [&](const Expr& from) {
      return with_value(goal, [&](const Expr& to) {
        const Expr x = widen(from);
        const Expr y = widen(to);
        const Expr outward = eq(lt(x, y), lt(0, x));
        const Expr stepped = select(outward, widened_bits(from) + 1, widened_bits(from) - 1);
        const Expr moved =
            half_of(from->dtype, select(eq(x, 0), (widened_bits(to) & 0x8000) | 1, stepped));
        return select(lt(x, y) | lt(y, x), moved, select(eq(x, x), to, from));
      });
    });
  }

  HalfInstructions instructions_;
};

}  // namespace

PrimFuncRef expand_halves(const PrimFuncRef& func, HalfInstructions instructions) {
  return with(*func, [&](PrimFunc& expanded) {
    // A scalar argument arrives as a double.
    for (NodeRef& param : expanded.params) {
      const VarRef scalar = param.as<Var>();
      if (!scalar || !scalar->dtype.is_half()) continue;
      const VarRef wide = make_var(scalar->name, kFloat64);
      expanded.body = make<Bind>(scalar, cast(scalar->dtype, wide), expanded.body);
      param = wide;
    }
    expanded.body = rewrite<ExprNode>(expanded.body, HalfExpander(instructions));
  });
}

}  // namespace tenloom::lower
