// Interval arithmetic on constant integer bounds.
#pragma once

#include <cstdint>

#include "tenloom/dtype.h"

namespace tenloom::arith {

/// The integers from `lo` to `hi`. The extremes of int64 stand for the infinities.
struct Interval {
  int64_t lo = INT64_MIN;
  int64_t hi = INT64_MAX;

  static Interval point(int64_t value);
  static Interval of(DType dtype);

  bool has_lo() const { return lo != INT64_MIN; }
  bool has_hi() const { return hi != INT64_MAX; }
  bool is_point() const { return lo == hi; }
  /// Whether the interval is finite, and `dtype` can represent every value in it.
  bool fits(DType dtype) const;
};

Interval operator+(Interval a, Interval b);
Interval operator-(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
/// Floor division and its remainder. Both give zero for a zero divisor, as the IR's operators do.
Interval floor_quotient(Interval a, Interval b);
Interval floor_remainder(Interval a, Interval b);
Interval hull(Interval a, Interval b);
Interval intersect(Interval a, Interval b);

}  // namespace tenloom::arith
