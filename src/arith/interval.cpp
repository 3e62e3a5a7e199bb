// The interval operations, computed in 128 bits so that they saturate instead of overflowing.
#include "arith/interval.h"

#include <algorithm>

#include "ir/constant.h"

namespace tenloom::arith {
namespace {

using Wide = __int128;
constexpr Wide kInfinity = Wide{1} << 100;

Wide widen(int64_t bound) {
  if (bound == INT64_MIN) return -kInfinity;
  return bound == INT64_MAX ? kInfinity : bound;
}

/// Rounds outward, and keeps a lower bound from becoming +infinity, or an upper one -infinity.
Interval narrow(Wide lo, Wide hi) {
  return {static_cast<int64_t>(std::clamp<Wide>(lo, INT64_MIN, INT64_MAX - 1)),
          static_cast<int64_t>(std::clamp<Wide>(hi, INT64_MIN + 1, INT64_MAX))};
}

Wide multiply(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (widen(a) == a && widen(b) == b) return Wide{a} * b;
  return (a < 0) == (b < 0) ? kInfinity : -kInfinity;
}

}  // namespace

Interval Interval::point(int64_t value) { return narrow(value, value); }

Interval Interval::of(DType dtype) {
  if (dtype.is_bool()) return {0, 1};
  if (dtype.bits >= 64 || !dtype.is_integer())
    return {dtype.is_unsigned() ? 0 : INT64_MIN, INT64_MAX};
  const int64_t count = int64_t{1} << dtype.bits;
  return dtype.is_signed() ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

bool Interval::fits(DType dtype) const {
  const Interval all = of(dtype);
  return has_lo() && has_hi() && lo >= all.lo && hi <= all.hi;
}

Interval operator+(Interval a, Interval b) {
  return narrow(widen(a.lo) + widen(b.lo), widen(a.hi) + widen(b.hi));
}

Interval operator-(Interval a, Interval b) {
  return narrow(widen(a.lo) - widen(b.hi), widen(a.hi) - widen(b.lo));
}

Interval operator*(Interval a, Interval b) {
  const auto [lo, hi] = std::minmax(
      {multiply(a.lo, b.lo), multiply(a.lo, b.hi), multiply(a.hi, b.lo), multiply(a.hi, b.hi)});
  return narrow(lo, hi);
}

Interval floor_quotient(Interval a, Interval b) {
  if (b.lo < 0) return hull(a, Interval::point(0) - a);
  if (b.lo == 0) return hull(a, Interval::point(0));
  return {a.has_lo() ? ir::floor_div(a.lo, a.lo < 0 ? b.lo : b.hi) : a.lo,
          a.has_hi() ? ir::floor_div(a.hi, a.hi < 0 ? b.hi : b.lo) : a.hi};
}

Interval floor_remainder(Interval a, Interval b) {
  const Interval any = hull({(b + Interval::point(1)).lo, 0}, {0, (b - Interval::point(1)).hi});
  return a.lo >= 0 && b.lo >= 0 ? intersect(any, {0, a.hi}) : any;
}

Interval hull(Interval a, Interval b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

Interval intersect(Interval a, Interval b) { return {std::max(a.lo, b.lo), std::min(a.hi, b.hi)}; }

}  // namespace tenloom::arith
