// Evaluates an extent at the hints of its sizes.
#include "arith/estimate.h"

#include <algorithm>

#include "arith/facts.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/work.h"
#include "runtime/text.h"

namespace tenloom::arith {

using namespace ir;

int64_t estimate(const Expr& extent) {
  constexpr int64_t kMaxEstimate = int64_t{1} << 50;
  if (const auto value = as_int(extent)) return std::clamp(*value, -kMaxEstimate, kMaxEstimate);
  try {
    const Expr guessed = rewrite<Var>(extent, [](const Var& size) {
      return constant(size.dtype,
                      size.hint > 0 ? std::max(size.hint, kLeastPlannedSize) : kTypicalSize);
    });
    const Interval range = Facts().bounds(guessed);
    return std::clamp<int64_t>(range.is_point() ? range.lo : kTypicalSize, 1, kMaxEstimate);
  } catch (const Error&) {
    return kMaxEstimate;  // A product of many guesses overflows.
  }
}

double volume(const Exprs& extents) {
  double total = 1;
  for (const Expr& extent : extents) total *= static_cast<double>(estimate(extent));
  return total;
}

}  // namespace tenloom::arith
