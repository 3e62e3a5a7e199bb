// Expands the common math functions into arithmetic, which vectorizes. All are within 4 ULP, with
// or without fused multiply-add.
//
//     exp(x)   ->   let n = round(x / ln 2), r = x - n * ln 2 in 2^n * polynomial(r)
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/work.h"
#include "lower/passes.h"
#include "lower/polynomials.h"

namespace tenloom::lower {

using namespace ir;

namespace {

// Constants split into parts for Cody-Waite range reduction. The high parts have few significant
// bits, so that their products with small integers are exact.
constexpr double kLog10Of2High = 0x1.344p-2;
constexpr double kLog10Of2Low = 0x1.3509f79fef312p-18;
constexpr std::array kPartsOfPi{0x1.921fb544p1, 0x1.0b4611a6p-33, 0x1.3198a2ep-68,
                                0x1.b839a252049c1p-103};
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

/// Builds the expression of one function for one dtype. `named` binds a value that is used twice to
/// a variable, and `finish` wraps the result in those bindings.
class Formula {
 public:
  explicit Formula(DType dtype)
      : dtype_(dtype),
        is_double_(dtype.bits == 64),
        fraction_bits_(is_double_ ? 52 : 23),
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
    return exp_from_reduced(reduced_exp(clamped, 2 * bias_));
  }

  Expr exp2(const Expr& x) {
    const Expr clamped = at_most(at_least(x, is_double_ ? -1076 : -151), is_double_ ? 1025 : 129);
    const Expr shifted = named(clamped + rounding_bias(2 * bias_));
    const Expr rest = clamped - (shifted - rounding_bias(2 * bias_));
    return exp_from_reduced(
        {named(bits_of(shifted)), exp_tail(named(rest * number(std::numbers::ln2)))});
  }

  /// Computes half of the result and doubles it, so that the power of two cannot overflow.
  Expr expm1(const Expr& x) {
    const auto [exponent, tail] =
        reduced_exp(at_most(at_least(x, -40), is_double_ ? 710 : 89), bias_ - 1);
    const Expr scale = named(from_bits(exponent << fraction_bits_));
    return select(lt(magnitude(x), number(0x1p-60)), x, fma(scale, tail, scale - number(0.5)) * 2);
  }

  /// log(1 + x), corrected by the rounding error of the sum times the logarithm's derivative.
  Expr log1p(const Expr& x) {
    const Expr sum = named(x + 1);
    const Expr lost = select(lt(0, sum) & lt(sum, number(0x1p60)), (x - (sum - 1)) / sum, 0);
    return select(eq(x, 0), x, log(sum) + lost);
  }

  /// `op` is one of the three logarithms.
  Expr log(const Expr& x, Intrinsic op = Intrinsic::kLog) {
    const Expr is_subnormal = named(lt(x, number(std::ldexp(1, static_cast<int>(1 - bias_)))));
    const Expr bits = named(bits_of(select(is_subnormal, x * (int64_t{1} << fraction_bits_), x)));
    // Splits x into 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    const int64_t low = is_double_ ? std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)
                                   : std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
    const Expr power = named(reinterpret(integers(kDLInt), bits - low) >> fraction_bits_);
    const Expr f = named(from_bits(bits - (reinterpret(bits->dtype, power) << fraction_bits_)) - 1);
    const Expr n = named(cast(dtype_, cast(kInt32.with_lanes(dtype_.lanes), power)) -
                         select(is_subnormal, number(static_cast<double>(fraction_bits_)), 0));
    const Expr tail = log_tail(f);
    const Expr result = log_from_reduced(op, n, f, tail);
    const Expr special =
        select(eq(x, 0), number(-kInfinity), select(lt(x, 0), number(kNotANumber), x));
    return select(lt(0, x) & lt(x, number(kInfinity)), result, special);
  }

  Expr tanh(const Expr& x) {
    const Expr exp_minus_one =
        named(unclamped_expm1(named(at_most(magnitude(x), is_double_ ? 20 : 10) * 2)));
    return call(Intrinsic::kCopySign, {exp_minus_one / (exp_minus_one + 2), x});
  }

  Expr sinh(const Expr& x) {
    const auto [scale, tail] = quarter_of_exp(x);
    const Expr exp_minus_one = named(fma(scale, tail, scale - number(0.25)));
    const Expr size =
        fma(exp_minus_one, number(2), exp_minus_one / fma(scale, tail, scale) * number(0.5));
    return select(lt(magnitude(x), number(0x1p-60)), x, call(Intrinsic::kCopySign, {size, x}));
  }

  Expr cosh(const Expr& x) {
    const auto [scale, tail] = quarter_of_exp(x);
    const Expr quarter = named(fma(scale, tail, scale));
    return fma(quarter, number(2), number(0.125) / quarter);
  }

  Expr asinh(const Expr& x) {
    const Expr size = magnitude(x);
    const Expr square = named(size * size);
    const Expr excess = size + square / (1 + call(Intrinsic::kSqrt, {square + 1}));
    return call(Intrinsic::kCopySign, {log1p_or_log_twice(size, excess), x});
  }

  Expr acosh(const Expr& x) {
    const Expr over = named(x - 1);
    return select(lt(x, 1), number(kNotANumber),
                  log1p_or_log_twice(x, over + call(Intrinsic::kSqrt, {over * (x + 1)})));
  }

  Expr atanh(const Expr& x) {
    const Expr size = magnitude(x);
    return call(Intrinsic::kCopySign, {log1p(named((size + size) / (1 - size))) * number(0.5), x});
  }

  /// For float32 only. It computes in float64, where the squares cannot overflow.
  Expr hypot(const Expr& x, const Expr& y) {
    const Expr a = named(cast(doubles(), x));
    const Expr b = named(cast(doubles(), y));
    const Expr infinity = number(kInfinity);
    return select(eq(magnitude(x), infinity) | eq(magnitude(y), infinity), infinity,
                  cast(dtype_, call(Intrinsic::kSqrt, {a * a + b * b})));
  }

  /// For float32, erf is 1 - (1 - u / 8)^8 with a polynomial u. The three squarings are arranged so
  /// that a small result stays accurate.
  Expr erf(const Expr& x) {
    if (is_double_) return double_erf(x);
    const Expr size = at_most(magnitude(x), 4);
    Expr u = named(fma(size, polynomial(kErf, size), size));
    for (const double power : {8, 4, 2}) u = named(fma(u * number(-0.5 / power), u, u));
    return call(Intrinsic::kCopySign, {u, x});
  }

  /// Uses exp(-|x|), which neither overflows nor loses results near zero.
  Expr sigmoid(const Expr& x) {
    const Expr minus_magnitude = named(negate(magnitude(x)));
    const Expr e = named(exp(minus_magnitude));
    return select(lt(x, 0), e, 1) / (e + 1);
  }

  /// `op` is the sine or the cosine.
  Expr sine(Intrinsic op, const Expr& x) {
    const auto [r, is_odd] = reduced_angle(x, 1, op == Intrinsic::kCos ? 0.5 : 0);
    const Expr size = odd_polynomial(kSineSingle, kSineDouble, r);
    return with_libm_fallback(op, x, from_bits(bits_of(size) ^ is_odd));
  }

  Expr tan(const Expr& x) {
    const auto [r, is_odd] = reduced_angle(x, 0.5, 0);
    const Expr slope = odd_polynomial(kTangentSingle, kTangentDouble, r);
    return with_libm_fallback(Intrinsic::kTan, x, select(eq(is_odd, 0), slope, -1 / slope));
  }

  /// Computes the angle in the first octant, and then reflects it into the right one.
  Expr atan2(const Expr& y, const Expr& x) {
    const Expr rise = magnitude(y);
    const Expr run = magnitude(x);
    const Expr is_steep = named(lt(run, rise));
    const Expr slope = select(is_steep, run, rise) / select(is_steep, rise, run);
    const Expr t = named(select(eq(rise, run), select(eq(rise, 0), number(0), 1), slope));
    const Expr low = odd_polynomial(kArctangentSingle, kArctangentDouble, t);
    const Expr first = named(select(is_steep, number(std::numbers::pi / 2) - low, low));
    const Expr is_left = lt(reinterpret(integers(kDLInt), x), 0);
    return call(Intrinsic::kCopySign,
                {select(is_left, number(std::numbers::pi) - first, first), y});
  }

  /// The cosine of the angle whose sine is x.
  Expr complementary_leg(const Expr& x) {
    return named(call(Intrinsic::kSqrt, {(1 - x) * (1 + x)}));
  }

  /// x to a small multiple of one half, by products and at most one square root.
  Expr small_power(Expr x, double exponent) {
    const double size = std::abs(exponent);
    const bool has_root = size != std::trunc(size);
    // Unlike a root, a power of -0 or of minus infinity is positive.
    if (has_root) x = named(select(eq(x, 0) | eq(x, number(-kInfinity)), magnitude(x), x));
    // The factors go into two partial products, since the whole product may overflow where its
    // reciprocal is still representable.
    std::array halves{has_root ? call(Intrinsic::kSqrt, {x}) : number(1), number(1)};
    for (int i = has_root ? 1 : 0; i < size; ++i) halves.at(i % 2) = halves.at(i % 2) * x;
    return exponent > 0 ? halves[0] * halves[1] : 1 / halves[0] / halves[1];
  }

  /// exp(y * log|x|), computed in float64, with C's rules for a negative x.
  Expr pow(const Expr& x, const Expr& y) {
    const Expr size = magnitude(x);
    Formula wide(doubles());
    const Expr exponent = wide.named(wide.log(wide.named(cast(wide.dtype_, size))) * y);
    const Expr power = named(
        select(eq(size, 1) | eq(y, 0), number(1), cast(dtype_, wide.finish(wide.exp(exponent)))));
    const auto is_whole = [](const Expr& e) { return eq(call(Intrinsic::kFloor, {e}), e); };
    const Expr is_integer = named(is_whole(y));
    const Expr with_sign = select(is_integer & logical_not(is_whole(named(y * number(0.5)))),
                                  call(Intrinsic::kCopySign, {power, x}), power);
    return select(lt(x, 0) & lt(size, number(kInfinity)) & logical_not(is_integer),
                  number(kNotANumber), with_sign);
  }

 private:
  Expr number(double value) const { return float_constant(dtype_, value); }
  DType doubles() const { return kFloat64.with_lanes(dtype_.lanes); }
  DType integers(int code) const { return {code, dtype_.bits, dtype_.lanes}; }
  Expr bits_of(const Expr& e) const { return reinterpret(integers(kDLUInt), e); }
  Expr from_bits(const Expr& e) const { return reinterpret(dtype_, e); }
  static Expr fma(const Expr& a, const Expr& b, const Expr& c) {
    return call(Intrinsic::kMulAdd, {a, b, c});
  }
  Expr magnitude(const Expr& x) { return named(call(Intrinsic::kAbs, {x})); }
  // at_least and at_most clamp, and propagate NaN.
  Expr at_least(const Expr& x, double low) {
    return named(select(lt(x, number(low)), number(low), x));
  }
  Expr at_most(const Expr& x, double high) {
    return named(select(lt(number(high), x), number(high), x));
  }
  Expr ln2_high() const { return number(is_double_ ? 0x1.62e42feep-1 : 0x1.62e4p-1); }
  Expr ln2_low() const {
    return number(is_double_ ? 0x1.a39ef35793c76p-33 : std::numbers::ln2 - 0x1.62e4p-1);
  }

  Expr polynomial(std::span<const double> coefficients, const Expr& x) const {
    Expr sum = number(coefficients.back());
    for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, number(coefficients[i]));
    return sum;
  }

  /// erf for float64. For |x| >= 1 it is 1 - exp(-x^2) p(t), where t maps that range close to zero.
  Expr double_erf(const Expr& x) {
    const Expr size = at_most(magnitude(x), 6);
    const Expr square = named(size * size);
    const Expr near = fma(size, polynomial(kErfNear, square), size);
    const Expr t = named((size - number(2.5)) / (size + number(2.5)));
    const auto [exponent, tail] = reduced_exp(named(negate(square)), bias_);
    const Expr scale = named(from_bits(exponent << fraction_bits_));
    const Expr rest = fma(scale, tail, scale) * polynomial(kErfFar, t);
    return call(Intrinsic::kCopySign, {select(lt(size, 1), near, 1 - rest), x});
  }

  /// x + x^3 p(x^2), with the coefficients for the dtype.
  Expr odd_polynomial(std::span<const double> for_single, std::span<const double> for_double,
                      const Expr& x) {
    const Expr square = named(x * x);
    return named(fma(x * square, polynomial(is_double_ ? for_double : for_single, square), x));
  }

  /// Range reduction in float64, as x = (n - phase) * period * pi + r. Returns r, and an integer
  /// whose sign bit is set if n is odd.
  std::pair<Expr, Expr> reduced_angle(const Expr& x, double period, double phase) {
    Formula wide(doubles());
    Expr r = named(cast(doubles(), x));
    const Expr shifted =
        named(fma(r, wide.number(std::numbers::inv_pi / period), wide.number(phase)) +
              wide.rounding_bias(0));
    const Expr turns = named(shifted - wide.rounding_bias(0) - wide.number(phase));
    const std::array two_parts{kPartsOfPi[0], kPartsOfPi[1] + kPartsOfPi[2]};
    for (const double part : is_double_ ? std::span<const double>(kPartsOfPi) : two_parts)
      r = fma(turns, wide.number(-part * period), r);
    return {named(cast(dtype_, r)), cast(integers(kDLUInt), wide.bits_of(shifted))
                                        << (dtype_.bits - 1)};
  }

  /// `curve`, except that arguments too large for `reduced_angle` go to the C library.
  Expr with_libm_fallback(Intrinsic op, const Expr& x, const Expr& curve) {
    const Expr near = named(op == Intrinsic::kCos ? curve : select(eq(x, 0), x, curve));
    const Expr needs_libm = named(lt(number(0x1p19), magnitude(x)));
    return if_then_else(call(Intrinsic::kAnyLane, {needs_libm}),
                        select(needs_libm, call(op, {x}), near), near);
  }

  /// log(1 + excess), or log(2 x) where x is so large that `excess` may have overflowed.
  Expr log1p_or_log_twice(const Expr& x, const Expr& excess) {
    const Expr is_huge = named(lt(number(0x1p60), x));
    return log1p(named(select(is_huge, x, excess))) + select(is_huge, number(std::numbers::ln2), 0);
  }

  /// Returns a scale and a tail such that scale * (1 + tail) is exp(|x|) / 4.
  std::pair<Expr, Expr> quarter_of_exp(const Expr& x) {
    const auto [exponent, tail] =
        reduced_exp(at_most(magnitude(x), is_double_ ? 710.6 : 89.5), bias_ - 2);
    return {named(from_bits(exponent << fraction_bits_)), named(tail)};
  }

  /// A constant whose addition rounds a number to an integer. The low bits of the sum then hold
  /// that integer plus `offset`.
  Expr rounding_bias(int64_t offset) const {
    return number(std::ldexp(1.5, static_cast<int>(fraction_bits_)) + static_cast<double>(offset));
  }

  /// exp(r) - 1, for an r within half of ln 2.
  Expr exp_tail(const Expr& r) const {
    return fma(r * r, is_double_ ? polynomial(kExpDouble, r) : polynomial(kExpSingle, r), r);
  }

  /// Range reduction, as x = n ln 2 + r. Returns an integer whose low bits hold n + `offset`, and
  /// exp(r) - 1.
  std::pair<Expr, Expr> reduced_exp(const Expr& x, int64_t offset) {
    const Expr shifted = named(fma(x, number(std::numbers::log2e), rounding_bias(offset)));
    const Expr n = named(shifted - rounding_bias(offset));
    const Expr r = named(fma(n, negate(ln2_low()), fma(n, negate(ln2_high()), x)));
    return {named(bits_of(shifted)), exp_tail(r)};
  }

  /// 2^n * (1 + tail), from a range reduction whose offset is twice the exponent bias. 2^n is
  /// applied as two normal numbers, so that results can be subnormal or infinite.
  Expr exp_from_reduced(const std::pair<Expr, Expr>& reduced) {
    const auto& [exponent, tail] = reduced;
    const Expr half =
        named((exponent << (fraction_bits_ - 1)) & ((2 * bias_ + 1) << fraction_bits_));
    return (tail + 1) * from_bits(half) * from_bits((exponent << fraction_bits_) - half);
  }

  /// exp(x) - 1, for an x at which exp(x) is a normal number.
  Expr unclamped_expm1(const Expr& x) {
    const auto [exponent, tail] = reduced_exp(x, bias_);
    const Expr scale = named(from_bits(exponent << fraction_bits_));
    return fma(scale, tail, scale - 1);
  }

  /// The logarithm `op` of 2^n * (1 + f), where `tail` is log(1 + f) - f.
  Expr log_from_reduced(Intrinsic op, const Expr& n, const Expr& f, const Expr& tail) const {
    if (op == Intrinsic::kLog) return fma(n, ln2_high(), fma(n, ln2_low(), tail) + f);
    if (op == Intrinsic::kLog2) return fma(tail + f, number(std::numbers::log2e), n);
    return fma(n, number(kLog10Of2High),
               fma(n, number(kLog10Of2Low), (tail + f) * number(std::numbers::log10e)));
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
  int64_t fraction_bits_;
  int64_t bias_;
  std::vector<std::pair<VarRef, Expr>> names_;
};

Expr expanded(const Call& e) {
  using enum Intrinsic;
  const auto exponent = small_exponent(e);
  if (!exponent && !has_vector_form(e.op, e.dtype)) return nullptr;
  Formula f(e.dtype);
  const Expr x = f.named(e.args[0]);
  switch (e.op) {
    case kExp: return f.finish(f.exp(x));
    case kLog:
    case kLog2:
    case kLog10: return f.finish(f.log(x, e.op));
    case kExp2: return f.finish(f.exp2(x));
    case kExpm1: return f.finish(f.expm1(x));
    case kLog1p: return f.finish(f.log1p(x));
    case kAsin: return f.finish(f.atan2(x, f.complementary_leg(x)));
    case kAcos: return f.finish(f.atan2(f.complementary_leg(x), x));
    case kAtan: return f.finish(f.atan2(x, float_constant(e.dtype, 1)));
    case kAtan2: return f.finish(f.atan2(x, f.named(e.args[1])));
    case kTan: return f.finish(f.tan(x));
    case kSinh: return f.finish(f.sinh(x));
    case kCosh: return f.finish(f.cosh(x));
    case kAsinh: return f.finish(f.asinh(x));
    case kAcosh: return f.finish(f.acosh(x));
    case kAtanh: return f.finish(f.atanh(x));
    case kHypot: return f.finish(f.hypot(x, f.named(e.args[1])));
    case kTanh: return f.finish(f.tanh(x));
    case kErf: return f.finish(f.erf(x));
    case kSigmoid: return f.finish(f.sigmoid(x));
    case kPow:
      return f.finish(exponent ? f.small_power(x, *exponent) : f.pow(x, f.named(e.args[1])));
    default: return f.finish(f.sine(e.op, x));
  }
}

}  // namespace

Stmt expand_math(const Stmt& body) { return rewrite<Call>(body, expanded); }

}  // namespace tenloom::lower
