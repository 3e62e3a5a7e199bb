// The common math functions as arithmetic, which vectorizes. All are within 4 ULP, with or without
// fused multiply-add.
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace tenloom::lower {

using namespace ir;

namespace {

// From tools/fit_math.py, lowest power first.
constexpr std::array kExpSingle{0.5, 0.16666576666119928, 0.04166655421298415, 0.008363232883682618,
                                0.0013926250831497611};
constexpr std::array kExpDouble{0.5,
                                0.1666666666666667,
                                0.04166666666666667,
                                0.008333333333326084,
                                0.0013888888888883711,
                                0.0001984126987500228,
                                2.480158732567746e-05,
                                2.755725517000089e-06,
                                2.755727347871858e-07,
                                2.5105312729622103e-08,
                                2.09147553258932e-09};
constexpr std::array kLogSingle{-0.4999999764977098, 0.33333330028354796,  -0.25000781239812697,
                                0.20001234461093456, -0.16626645629127462, 0.14204855952571013,
                                -0.1312755565128765, 0.1272267278801096,   -0.07673641501674025};
constexpr std::array kLogDouble{0.666666666666667,  0.39999999999899505, 0.28571428625975487,
                                0.2222221113479508, 0.18182889125261723, 0.15331721600556042,
                                0.14616449685043406};
constexpr std::array kSine{-0.16666666663867363, 0.008333332766508383, -0.00019841086016215184,
                           2.7536422355454945e-06, -2.4079236990903226e-08};
constexpr std::array kErf{0.1283791590640978,     0.5570429400251691,     0.016712336002037725,
                          -0.05271411250065379,   -0.0014919834098182485, 0.004102713492539312,
                          -0.0007109857517707979, 3.840380198736405e-05};
constexpr std::array kArctangent{-0.3333333173306352,  0.1999973932983558,   -0.14278568748210602,
                                 0.11033764115313455,  -0.08656880430154522, 0.06250169444749563,
                                 -0.03587153898204336, 0.013507771427020535, -0.002386997316724113};

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

/// Builds one function for one dtype. Each value that is used twice gets a name.
class Formula {
 public:
  explicit Formula(DType dtype)
      : dtype_(dtype),
        is_double_(dtype.bits == 64),
        fraction_(is_double_ ? 52 : 23),
        bias_(is_double_ ? 1023 : 127) {}

  Expr named(const Expr& value) {
    return value.as<Var>() ? value : names_.emplace_back(make_var("m", value->dtype), value).first;
  }

  Expr finish(Expr result) const {
    for (auto it = names_.rbegin(); it != names_.rend(); ++it)
      result = let(it->first, it->second, result);
    return result;
  }

  Expr exp(const Expr& x) {
    const Expr clamped = at_most(at_least(x, is_double_ ? -746 : -104), is_double_ ? 710 : 89);
    return scaled(reduced_exp(clamped, 2 * bias_));
  }

  Expr exp2(const Expr& x) {
    const Expr clamped = at_most(at_least(x, is_double_ ? -1076 : -151), is_double_ ? 1025 : 129);
    const Expr shifted = named(clamped + rounder(2 * bias_));
    const Expr rest = clamped - (shifted - rounder(2 * bias_));
    return scaled({named(bits_of(shifted)), exp_tail(named(rest * number(std::numbers::ln2)))});
  }

  /// By way of half the result, whose scale cannot overflow.
  Expr expm1(const Expr& x) {
    const auto [exponent, tail] =
        reduced_exp(at_most(at_least(x, -40), is_double_ ? 710 : 89), bias_ - 1);
    const Expr scale = named(from_bits(exponent << fraction_));
    return select(lt(magnitude(x), number(0x1p-60)), x, fma(scale, tail, scale - number(0.5)) * 2);
  }

  /// What rounding 1 + x loses comes back through the slope.
  Expr log1p(const Expr& x) {
    const Expr sum = named(x + 1);
    const Expr lost = select(lt(0, sum) & lt(sum, number(0x1p60)), (x - (sum - 1)) / sum, 0);
    return select(eq(x, 0), x, log(sum) + lost);
  }

  Expr log(const Expr& x, bool is_binary = false) {
    const Expr is_tiny = named(lt(x, number(std::ldexp(1, static_cast<int>(1 - bias_)))));
    const Expr bits = named(bits_of(select(is_tiny, x * (int64_t{1} << fraction_), x)));
    // The significand goes between the square roots of a half and of two.
    const int64_t low = is_double_ ? std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)
                                   : std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
    const Expr power = named(reinterpret(integers(kDLInt), bits - low) >> fraction_);
    const Expr f = named(from_bits(bits - (reinterpret(bits->dtype, power) << fraction_)) - 1);
    const Expr n = named(cast(dtype_, cast(kInt32.with_lanes(dtype_.lanes), power)) -
                         select(is_tiny, number(static_cast<double>(fraction_)), 0));
    const Expr result = is_binary ? fma(log_tail(f) + f, number(std::numbers::log2e), n)
                                  : fma(n, ln2_high(), fma(n, ln2_low(), log_tail(f)) + f);
    const Expr special =
        select(eq(x, 0), number(-kInfinity), select(lt(x, 0), number(kNotANumber), x));
    return select(lt(0, x) & lt(x, number(kInfinity)), result, special);
  }

  Expr tanh(const Expr& x) {
    const Expr grown =
        named(moderate_expm1(named(at_most(magnitude(x), is_double_ ? 20 : 10) * 2)));
    return call(Intrinsic::kCopySign, {grown / (grown + 2), x});
  }

  /// As 1 - (1 - u / 8)^8, for a polynomial u, by squarings that keep a small result accurate.
  Expr erf(const Expr& x) {
    const Expr size = at_most(magnitude(x), 4);
    Expr u = named(fma(size, polynomial(kErf, size), size));
    for (const double power : {8, 4, 2}) u = named(fma(u * number(-0.5 / power), u, u));
    return call(Intrinsic::kCopySign, {u, x});
  }

  /// In a form that neither overflows nor loses the tiny results.
  Expr sigmoid(const Expr& x) {
    const Expr falling = named(negate(magnitude(x)));
    const Expr e = named(exp(falling));
    return select(lt(x, 0), e, 1) / (e + 1);
  }

  /// Multiples of pi are taken off in doubles. The few larger arguments go to the C library.
  Expr sine(Intrinsic op, const Expr& x) {
    constexpr double kPiHigh = 0x1.921fb544p1;
    constexpr double kPiLow = 0x1.0b4611a626331p-33;
    constexpr double kRounder = 0x1.8p52;
    const auto wide = [this](double value) {
      return float_constant(kFloat64.with_lanes(dtype_.lanes), value);
    };
    const Expr phase = wide(op == Intrinsic::kCos ? 0.5 : 0);
    const Expr exact = named(cast(phase->dtype, x));
    const Expr shifted = named(fma(exact, wide(std::numbers::inv_pi), phase) + wide(kRounder));
    const Expr turns = named(shifted - wide(kRounder) - phase);
    const Expr r =
        named(cast(dtype_, fma(turns, wide(-kPiLow), fma(turns, wide(-kPiHigh), exact))));
    const Expr square = named(r * r);
    const Expr is_odd =
        cast(integers(kDLUInt), reinterpret(kUInt64.with_lanes(dtype_.lanes), shifted)) << 31;
    const Expr curve = from_bits(bits_of(fma(r * square, polynomial(kSine, square), r)) ^ is_odd);
    const Expr near = named(op == Intrinsic::kSin ? select(eq(x, 0), x, curve) : curve);
    const Expr is_far = named(lt(number(0x1p19), magnitude(x)));
    return if_then_else(call(Intrinsic::kAnyLane, {is_far}), select(is_far, call(op, {x}), near),
                        near);
  }

  /// In the first octant, and then reflected.
  Expr atan2(const Expr& y, const Expr& x) {
    const Expr rise = magnitude(y);
    const Expr run = magnitude(x);
    const Expr is_steep = named(lt(run, rise));
    const Expr slope = select(is_steep, run, rise) / select(is_steep, rise, run);
    const Expr t = named(select(eq(rise, run), select(eq(rise, 0), number(0), 1), slope));
    const Expr square = named(t * t);
    const Expr low = named(fma(t * square, polynomial(kArctangent, square), t));
    const Expr first = named(select(is_steep, number(std::numbers::pi / 2) - low, low));
    const Expr is_left = lt(reinterpret(integers(kDLInt), x), 0);
    return call(Intrinsic::kCopySign,
                {select(is_left, number(std::numbers::pi) - first, first), y});
  }

  /// The cosine of the angle whose sine is x.
  Expr other_side(const Expr& x) { return named(call(Intrinsic::kSqrt, {(1 - x) * (1 + x)})); }

  Expr pow(const Expr& x, const Expr& y) {
    const Expr size = magnitude(x);
    Formula doubles(kFloat64.with_lanes(dtype_.lanes));
    const Expr exponent = doubles.named(doubles.log(doubles.named(cast(doubles.dtype_, size))) * y);
    const Expr power = named(select(eq(size, 1) | eq(y, 0), number(1),
                                    cast(dtype_, doubles.finish(doubles.exp(exponent)))));
    const auto is_whole = [](const Expr& e) { return eq(call(Intrinsic::kFloor, {e}), e); };
    const Expr is_integer = named(is_whole(y));
    const Expr with_sign = select(is_integer & logical_not(is_whole(named(y * number(0.5)))),
                                  call(Intrinsic::kCopySign, {power, x}), power);
    return select(lt(x, 0) & lt(size, number(kInfinity)) & logical_not(is_integer),
                  number(kNotANumber), with_sign);
  }

 private:
  Expr number(double value) const { return float_constant(dtype_, value); }
  DType integers(int code) const { return {code, dtype_.bits, dtype_.lanes}; }
  Expr bits_of(const Expr& e) const { return reinterpret(integers(kDLUInt), e); }
  Expr from_bits(const Expr& e) const { return reinterpret(dtype_, e); }
  static Expr fma(const Expr& a, const Expr& b, const Expr& c) {
    return call(Intrinsic::kMulAdd, {a, b, c});
  }
  Expr magnitude(const Expr& x) { return named(call(Intrinsic::kAbs, {x})); }
  // These pass NaN on.
  Expr at_least(const Expr& x, double low) {
    return named(select(lt(x, number(low)), number(low), x));
  }
  Expr at_most(const Expr& x, double high) {
    return named(select(lt(number(high), x), number(high), x));
  }
  // The high part is short, so that its multiples are exact.
  Expr ln2_high() const { return number(is_double_ ? 0x1.62e42feep-1 : 0x1.62e4p-1); }
  Expr ln2_low() const {
    return number(is_double_ ? 0x1.a39ef35793c76p-33 : std::numbers::ln2 - 0x1.62e4p-1);
  }

  Expr polynomial(std::span<const double> coefficients, const Expr& x) const {
    Expr sum = number(coefficients.back());
    for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, number(coefficients[i]));
    return sum;
  }

  /// Added to a number, it leaves bits that end in the nearest integer plus `offset`.
  Expr rounder(int64_t offset) const {
    return number(std::ldexp(1.5, static_cast<int>(fraction_)) + static_cast<double>(offset));
  }

  /// exp(r) - 1, for an r within half of ln 2.
  Expr exp_tail(const Expr& r) const {
    return fma(r * r, is_double_ ? polynomial(kExpDouble, r) : polynomial(kExpSingle, r), r);
  }

  /// Takes x to be n ln 2 + r. Gives bits that end in n + `offset`, and exp(r) - 1.
  std::pair<Expr, Expr> reduced_exp(const Expr& x, int64_t offset) {
    const Expr shifted = named(fma(x, number(std::numbers::log2e), rounder(offset)));
    const Expr n = named(shifted - rounder(offset));
    const Expr r = named(fma(n, negate(ln2_low()), fma(n, negate(ln2_high()), x)));
    return {named(bits_of(shifted)), exp_tail(r)};
  }

  /// Two factors, each a normal number, reach every result from zero to infinity.
  Expr scaled(const std::pair<Expr, Expr>& reduced) {
    const auto& [exponent, tail] = reduced;
    const Expr half = named((exponent << (fraction_ - 1)) & ((2 * bias_ + 1) << fraction_));
    return (tail + 1) * from_bits(half) * from_bits((exponent << fraction_) - half);
  }

  Expr moderate_expm1(const Expr& x) {
    const auto [exponent, tail] = reduced_exp(x, bias_);
    const Expr scale = named(from_bits(exponent << fraction_));
    return fma(scale, tail, scale - 1);
  }

  /// log(1 + f) - f.
  Expr log_tail(const Expr& f) {
    if (!is_double_) return f * f * polynomial(kLogSingle, f);
    const Expr s = named(f / (f + 2));
    const Expr square = named(s * s);
    return s * fma(square, polynomial(kLogDouble, square), negate(f));
  }

  DType dtype_;
  bool is_double_;
  int64_t fraction_;
  int64_t bias_;
  std::vector<std::pair<VarRef, Expr>> names_;
};

/// Null unless the exponent is a small whole constant.
Expr by_multiplying(const Expr& x, const Expr& y) {
  const auto* exponent = (y.as<Broadcast>() ? y.as<Broadcast>()->value : y).as<FloatImm>();
  const double n = exponent ? exponent->value : 0;
  if (n == 1 || n == 2 || n == 3) return n == 1 ? x : n == 2 ? x * x : x * x * x;
  return n == -1 ? 1 / x : nullptr;
}

Expr expanded(const Call& e) {
  using enum Intrinsic;
  if (!has_vector_form(e.op, e.dtype)) return nullptr;
  Formula f(e.dtype);
  const Expr x = f.named(e.args[0]);
  switch (e.op) {
    case kExp: return f.finish(f.exp(x));
    case kLog: return f.finish(f.log(x));
    case kExp2: return f.finish(f.exp2(x));
    case kExpm1: return f.finish(f.expm1(x));
    case kLog2: return f.finish(f.log(x, true));
    case kLog1p: return f.finish(f.log1p(x));
    case kAsin: return f.finish(f.atan2(x, f.other_side(x)));
    case kAcos: return f.finish(f.atan2(f.other_side(x), x));
    case kAtan: return f.finish(f.atan2(x, float_constant(e.dtype, 1)));
    case kAtan2: return f.finish(f.atan2(x, f.named(e.args[1])));
    case kTanh: return f.finish(f.tanh(x));
    case kErf: return f.finish(f.erf(x));
    case kSigmoid: return f.finish(f.sigmoid(x));
    case kPow: {
      const Expr product = by_multiplying(x, e.args[1]);
      return f.finish(product ? product : f.pow(x, f.named(e.args[1])));
    }
    default: return f.finish(f.sine(e.op, x));
  }
}

}  // namespace

Stmt expand_math(const Stmt& body) { return rewrite<Call>(body, expanded); }

}  // namespace tenloom::lower
