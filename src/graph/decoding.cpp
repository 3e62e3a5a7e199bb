#include "graph/decoding.h"

#include "graph/words.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// Field `i` of the word less `zero`, as a float, with no conversion from integer. The field's bits
/// stay in place in a mantissa, under the exponent that gives their lowest bit the value 1.
/// Subtracting that power of two leaves the field.
Expr decoded(const StoredFields& fields, int64_t i, const Expr& zero) {
  constexpr int64_t kFractionBits = 23;
  constexpr int64_t kExponentBias = 127;
  // The mantissa is narrower than a word, so the upper half of the word is shifted down first.
  constexpr int64_t kHalfWord = 16;
  const int64_t position = i * fields.bits % kHalfWord;
  const Expr half = i * fields.bits < kHalfWord ? fields.word : fields.word >> kHalfWord;
  const int64_t exponent = kFractionBits - position;
  const Expr biased = (half & (((int64_t{1} << fields.bits) - 1) << position)) |
                      ((kExponentBias + exponent) << kFractionBits);
  return reinterpret(kFloat32, biased) -
         (cast(kFloat32, zero + fields.bias) + (int64_t{1} << exponent));
}

}  // namespace

std::vector<Nest> decode_by_words(const Nest& stage, Factors factors) {
  constexpr int kNibblesInWord = 8;
  const auto loop = factors.loop_to_group(stage, kNibblesInWord);
  if (!loop || !factors.offset.empty() || factors.is_contraction(stage) ||
      result_of(stage)->dtype != kFloat32)
    return {};
  for (size_t side = 0; side < 2; ++side) {
    const auto integer = factors.quantized(side, stage);
    auto fields = integer ? StoredFields::of(stage, *loop, integer->stored) : std::nullopt;
    if (!integer || !fields || fields->bits == 8 ||
        !stage.facts().bounds(integer->zero).fits(kInt16))
      continue;
    Grouped& steps = fields->steps;
    const Expr zero = steps.invariant(integer->zero);
    for (Expr& scale : factors.scales) scale = steps.invariant(scale);
    if (!zero || has(factors.scales, Expr())) return {};
    const Exprs others = steps.values(factors.sides.at(1 - side));
    Expr term;
    for (int64_t i = 0; i < std::ssize(others); ++i) {
      const Expr product = others[i] * decoded(*fields, i, zero);
      term = term ? term + product : product;
    }
    steps.set_term(factors.scaled(term));
    const auto rows = hoist_rows(steps, factors.own_loops(side, stage));
    return rows ? std::vector{*rows, steps.stage} : std::vector{steps.stage};
  }
  return {};
}

}  // namespace tenloom::graph
