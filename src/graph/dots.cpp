// Rewrites sums of products of narrow numbers to use a dot instruction (a *row* of the table in
// ir/dots.h), which takes several terms at once. Each operand, or *side*, is packed into 32-bit
// words, so the strategies see an ordinary reduction over int32s.
//
//     for k: C += (a[k] - za) * (b[k] - zb)
//
//     ->   C = -zb * sum(a) - za * sum(b - zb)
//          for t: C += dot(pack(a[4t], ...), pack(b[4t], ...))
//
// A *step* is one iteration of the new loop `t`. A side whose signedness does not suit the
// instruction gets an offset, and so does its zero point, which keeps every sum exact. Where scales
// or zero points change along the sum, each step is corrected and scaled by itself.
#include "ir/dots.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "arith/simplify.h"
#include "graph/access.h"
#include "graph/decoding.h"
#include "graph/factors.h"
#include "graph/rewrites.h"
#include "graph/words.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// The most terms of 8 bits in a step that has its own scale, since the step's words must fit in
/// registers.
constexpr int64_t kMostTermsInStep = 32;

/// One operand of the product, `stored - zero`, in the form in which the instruction gets it.
struct Side {
  Expr stored;
  Expr zero;          // Null if there is no zero point.
  DType dtype;        // The instruction's element type.
  int64_t shift = 0;  // An offset to add to `stored`. `zero` includes it already.
  /// The bits of each element in memory. With fewer than `dtype` has, a stored word holds several
  /// *planes*, each of which a shift and a mask turn into an operand of one dot.
  int bits = 0;
  bool is_constant = false;
  Expr word = nullptr;  // Unless null, the load of the stored word that holds a step's planes.

  /// Elements of 3, 5 or 6 bits are stored as two parts of 4, 2 or 1 bits, in separate words.
  bool has_parts() const { return !std::has_single_bit(static_cast<unsigned>(bits)); }
  /// The number of planes in a word of the narrowest part.
  int planes() const { return dtype.bits >> std::countr_zero(static_cast<unsigned>(bits)); }
  /// The constant that tells `dot` the type and the range of the elements. Those with fewer bits
  /// than `dtype` are unsigned.
  Expr like() const { return constant(dtype, bits < dtype.bits ? (int64_t{1} << bits) - 1 : 0); }
  bool has_zero() const { return zero && !is_int(zero, 0); }
};

/// An instruction, and how the stage's sides and reduction loop map to it.
struct Choice {
  const DotInstruction* row = nullptr;
  bool swaps = false;  // Whether the second side is the instruction's operand `a`.
  std::array<Side, 2> sides;
  Loop loop;  // The reduction loop whose iterations are grouped into words.
  // The steps that a side's stored words dictate, if it is read in those.
  std::optional<Grouped> stored_steps = std::nullopt;

  const Side& a() const { return sides.at(swaps ? 1 : 0); }
  const Side& b() const { return sides.at(swaps ? 0 : 1); }
  bool is_exact() const {
    return row->is_exact_for(largest_element(a().like()), largest_element(b().like()));
  }
};

class DotRewriter {
 public:
  DotRewriter(const Nest& stage, Factors factors, Constants& constants, Copies& copies)
      : stage_(stage),
        factors_(std::move(factors)),
        constants_(constants),
        copies_(copies),
        facts_(stage.facts()) {}

  /// The stages that replace the sum, or none if no instruction suits it.
  std::vector<Nest> run(const Target& target) {
    std::optional<Choice> best;
    for (const DotInstruction* row : dot_instructions(target)) {
      for (const bool swaps : {false, true}) {
        const auto choice = choose(*row, swaps);
        if (choice && choice->is_exact() && (!best || cost(*choice) < cost(*best))) best = choice;
      }
    }
    if (best) apply(*best);
    return stages_;
  }

 private:
  /// The index of the side that acts as the weights: the constant one, or else the larger.
  size_t weight_side() const {
    const auto rank = [this](size_t i) {
      return std::pair(constants_.is_constant(factors_.sides.at(i)),
                       volume(extents_of(factors_.own_loops(i, stage_))));
    };
    return rank(0) > rank(1) ? 0 : 1;
  }

  std::optional<Choice> choose(const DotInstruction& row, bool swaps) const {
    const auto loop = factors_.loop_to_group(stage_, row.depth());
    if (!loop) return std::nullopt;
    Choice choice{&row, swaps, {}, *loop};
    const size_t side_of_a = swaps ? 1 : 0;
    for (const size_t i : {weight_side(), 1 - weight_side()}) {
      const auto side = fit(i, i == side_of_a ? row.a : row.b, choice);
      if (!side) return std::nullopt;
      choice.sides.at(i) = *side;
    }
    if (steps_for(choice)) return choice;
    // Try again with the bits rounded up to a power of two, which allows shorter steps.
    for (Side& side : choice.sides)
      side.bits = static_cast<int>(std::bit_ceil(static_cast<unsigned>(side.bits)));
    return steps_for(choice) ? std::optional(choice) : std::nullopt;
  }

  /// Side `i` as elements of `dtype`, or nothing if its values do not fit that. Sets
  /// `choice.stored_steps` if the side is to be read in its stored words.
  std::optional<Side> fit(size_t i, DType dtype, Choice& choice) const {
    const bool is_constant = constants_.is_constant(factors_.sides.at(i));
    if (dtype.is_float()) {
      // Factoring a scale out could make the product of the two sides overflow.
      const Expr half = factors_.scales.empty() ? factors_.bfloat16(i) : nullptr;
      return half ? std::optional(Side{half, nullptr, dtype, 0, dtype.bits, is_constant})
                  : std::nullopt;
    }
    const auto integer = factors_.quantized(i, stage_);
    if (!integer) return std::nullopt;
    const auto [stored, zero] = *integer;
    const auto shifted_by = [&](int64_t shift, int bits) {
      return Side{stored, arith::simplify(zero + shift), dtype, shift, bits, is_constant};
    };
    const arith::Interval range = facts_.bounds(stored);
    const auto span = static_cast<uint64_t>(range.hi - range.lo);
    const auto needed = std::max<unsigned>(std::bit_width(span), 2);
    const auto bits = static_cast<int>(std::bit_ceil(needed));
    if (bits > dtype.bits) return std::nullopt;
    // A third part would cost more to decode than its bits do to load.
    const int stored_bits =
        needed < 8 && std::popcount(needed) <= 2 ? static_cast<int>(needed) : bits;
    if (is_constant && stored_bits < dtype.bits) return shifted_by(-range.lo, stored_bits);
    // A contraction widens bytes as it packs them.
    const bool has_planes = bits < (factors_.is_contraction(stage_) ? 8 : dtype.bits);
    const auto fields = has_planes && !choice.stored_steps
                            ? StoredFields::of(stage_, choice.loop, stored)
                            : std::nullopt;
    if (fields && fields->bits < dtype.bits) {
      choice.stored_steps = fields->steps;
      Side side = shifted_by(fields->bias, fields->bits);
      side.word = fields->word;
      return side;
    }
    if ((range - facts_.bounds(zero)).fits(dtype))
      return Side{factors_.integer(i, stage_), nullptr, dtype, 0, dtype.bits, is_constant};
    return shifted_by(range.fits(dtype) ? 0 : arith::Interval::of(dtype).lo - range.lo, dtype.bits);
  }

  /// The scales, the factors of the offset, and the zero points that are not 0.
  Exprs coefficients(const Choice& choice) const {
    Exprs all = joined({factors_.scales, factors_.offset});
    for (const Side& side : choice.sides) {
      if (side.has_zero()) all.push_back(side.zero);
    }
    return all;
  }

  /// Whether each step is corrected and scaled by itself.
  bool is_stepwise(const Choice& choice) const {
    const auto varies = [this](const Expr& e) { return uses_any(e, stage_.reduction_loops()); };
    return choice.row->sum != result_of(stage_)->dtype ||
           std::ranges::any_of(coefficients(choice), varies);
  }

  /// Whether `count` terms of a float sum may overflow the int32 that adds them up within a step.
  bool overflows(const Choice& choice, int64_t count) const {
    if (choice.row->sum == result_of(stage_)->dtype) return false;
    arith::Interval sum = arith::Interval::point(count);
    for (const Side& side : choice.sides) {
      const arith::Interval range = facts_.bounds(side.stored) + arith::Interval::point(side.shift);
      sum = sum * (side.zero ? range - facts_.bounds(side.zero) : range);
    }
    return !sum.fits(kInt32);
  }

  /// The longest useful steps within which no coefficient changes and nothing overflows.
  std::optional<Grouped> steps_for(const Choice& choice) const {
    const auto is_sound = [&](const Grouped& steps) {
      return !overflows(choice, std::ssize(steps.points)) &&
             std::ranges::all_of(coefficients(choice), [&](const Expr& e) {
               return static_cast<bool>(steps.invariant(e));
             });
    };
    const int64_t least =
        int64_t{choice.row->depth()} * std::max(choice.sides[0].planes(), choice.sides[1].planes());
    if (choice.stored_steps) {
      const bool fits = std::ssize(choice.stored_steps->points) == least;
      return fits && is_sound(*choice.stored_steps) ? choice.stored_steps : std::nullopt;
    }
    // Only a contraction gains from long steps. With one row of input the vector lanes are
    // consecutive words, so a step is one word.
    const bool is_long = is_stepwise(choice) && factors_.is_contraction(stage_);
    const int64_t most = kMostTermsInStep * choice.row->depth() / 4;
    // A long step, or one of a side with parts, reads several stored words. It must divide the
    // extent, since a partial last step would lack some of them.
    const bool has_parts = std::ranges::any_of(choice.sides, &Side::has_parts);
    for (int64_t count = is_long ? std::max(most, least) : least; count >= least; count /= 2) {
      if ((count > least || has_parts) && !arith::can_prove(eq(choice.loop.extent % count, 0)))
        continue;
      Grouped steps = Grouped::in_order(stage_, choice.loop, count);
      if (is_sound(steps)) return steps;
    }
    return std::nullopt;
  }

  /// The vector operations for the dots, and for summing and shifting the sides.
  double cost(const Choice& choice) const {
    const DotInstruction& row = *choice.row;
    double total = volume(extents_of(stage_.loops)) * row.operations() / row.depth();
    for (size_t i = 0; i < 2; ++i) {
      const Side& side = choice.sides.at(i);
      const double elements = volume(extents_of(loops_used(stage_.loops, side.stored)));
      const bool is_summed = choice.sides.at(1 - i).has_zero();
      const int passes = (is_summed && (!side.is_constant || is_stepwise(choice)) ? 2 : 0) +
                         (side.shift != 0 && !side.is_constant ? 1 : 0);
      total += passes * elements / row.depth();
    }
    return total / row.lanes;
  }

  Expr dot_of(const Choice& choice, const Expr& sum, const Expr& first, const Expr& second) const {
    return dot(sum, choice.swaps ? second : first, choice.swaps ? first : second, choice.a().like(),
               choice.b().like());
  }

  /// The side's operand for each dot of a step. Elements past the end of the sum are zero. A
  /// constant side gets stages that store it as words, and `copies_` records how to read an element
  /// back from those.
  Exprs words_of(size_t which, const Choice& choice, const Grouped& steps) {
    const Side& side = choice.sides.at(which);
    if (side.word) return planes_of(side.word, side);
    if (!side.is_constant || choice.stored_steps) return packed(side, choice, steps);
    Exprs words;
    Expr element = side.has_zero() ? 0 - side.zero : constant(kInt32, 0);
    for (int done = 0; done < side.bits;) {
      Side part = side;
      part.bits = static_cast<int>(std::bit_floor(static_cast<unsigned>(side.bits - done)));
      if (part.bits < side.bits) {
        part.stored = ((side.stored + side.shift) >> done) & ((1 << part.bits) - 1);
        part.shift = 0;
      }
      const int64_t count = std::ssize(steps.points) / choice.row->depth() / part.planes();
      const Expr word = encoded(part, choice, steps, count);
      Exprs planes;
      for (int64_t i = 0; i < count; ++i) {
        const Expr own = substitute(word, {{steps.loop.var, steps.loop.var * count + i}});
        planes = joined({planes, planes_of(arith::simplify(own), part)});
      }
      for (size_t i = 0; i < words.size(); ++i) planes[i] = words[i] | (planes[i] << done);
      words = planes;
      element = element + (element_in(word, part, choice, steps) << done);
      done += part.bits;
    }
    if (const Expr& original = factors_.sides.at(which); !side.dtype.is_float()) {
      copies_.push_back(
          {loops_used(stage_.loops, original), original, cast(original->dtype, element)});
    }
    return words;
  }

  /// The inverse of `encoded`: the element at `choice.loop`, given the read of a word that
  /// `encoded` returned.
  static Expr element_in(const Expr& word, const Side& side, const Choice& choice,
                         const Grouped& steps) {
    const int64_t depth = choice.row->depth();
    const Expr plane = choice.loop.var / depth;
    const Expr position =
        choice.loop.var % depth * side.dtype.bits + plane % side.planes() * side.bits;
    const Expr field =
        substitute(word, {{steps.loop.var, plane / side.planes()}}) >> cast(kInt32, position);
    return side.planes() > 1 ? field & ((1 << side.bits) - 1)
                             : cast(kInt32, cast(side.dtype, field));
  }

  static Exprs planes_of(const Expr& word, const Side& side) {
    if (side.planes() == 1) return {word};
    const int64_t mask = repeated((int64_t{1} << side.bits) - 1, side.dtype.bits);
    Exprs planes;
    for (int64_t plane = 0; plane < side.planes(); ++plane)
      planes.push_back((word >> plane * side.bits) & mask);
    return planes;
  }

  /// Packs a step's elements into one word for each dot. If the other side is read in stored words,
  /// the elements are interleaved to line up with its planes.
  Exprs packed(const Side& side, const Choice& choice, const Grouped& steps) const {
    const auto depth = static_cast<size_t>(choice.row->depth());
    const bool divides = arith::can_prove(eq(choice.loop.extent % std::ssize(steps.points), 0));
    const Exprs values =
        steps.values(divides || side.shift == 0 ? side.stored : side.stored + side.shift);
    const size_t count = values.size() / depth;
    Exprs words;
    for (size_t i = 0; i < count; ++i) {
      Exprs elements;
      for (size_t j = 0; j < depth; ++j)
        elements.push_back(values[choice.stored_steps ? i + j * count : i * depth + j]);
      words.push_back(word_of(elements, side.dtype, divides ? side.shift : 0));
    }
    return words;
  }

  /// Stores a constant as words, `count` for each step, in no more bits than it needs. Returns the
  /// read of the word at `steps.loop`.
  Expr encoded(const Side& side, const Choice& choice, const Grouped& steps, int64_t count) {
    const Grouped each = Grouped::in_order(stage_, choice.loop, std::ssize(steps.points) / count);
    Expr word;
    int64_t position = 0;
    for (const Expr& plane : packed(side, choice, each)) {
      word = word ? word | (plane << position) : plane;
      position += side.bits;
    }
    Loops loops = loops_used(each.stage.loops, word);
    std::erase_if(loops, [&](const Loop& loop) { return loop.var == each.loop.var; });
    loops.push_back(each.loop);
    stages_.push_back(constants_.new_stage(stage_.name + "_weights", loops, word));
    return substitute(read_of(stages_.back(), loops), {{each.loop.var, steps.loop.var}});
  }

  using Words = std::array<Exprs, 2>;

  /// The sum of `element - zero` over a side's elements, by dots with a word of ones. It covers one
  /// step if the rewrite is stepwise, and otherwise the whole reduction, in a stage of its own.
  Expr sum_of(size_t side, const Expr& zero, const Words& words, const Choice& choice,
              const Grouped& steps) {
    const Expr ones = constant(kInt32, repeated(1, choice.row->a.bits));
    const int64_t step_length = std::ssize(steps.points);
    const Expr count = choice.stored_steps ? index_constant(step_length)
                                           : min(choice.loop.extent - steps.points[0], step_length);
    Expr sum = 0 - zero * cast(kInt32, count);
    for (const Expr& word : words.at(side))
      sum = dot_of(choice, sum, side == 0 ? word : ones, side == 0 ? ones : word);
    if (is_stepwise(choice)) return sum;
    const Loops loops = loops_used(stage_.spatial_loops(), sum);
    const Loops depth = steps.stage.reduction_loops();
    stages_.push_back(constants_.new_reduction(
        concat(stage_.name, side == 0 ? "_first" : "_second", "_sums"), BinaryOp::kAdd, loops,
        depth, steps.hoisted_to(joined({loops, depth}), sum)));
    return read_of(stages_.back(), loops);
  }

  /// The terms of the zero points, `-zb * sum(a) - za * sum(b - zb)`.
  Expr correction(const Words& words, const Choice& choice, const Grouped& steps) {
    const Expr none = constant(kInt32, 0);
    const auto [first, second] = choice.sides;
    const Expr zero = second.has_zero() ? steps.invariant(second.zero) : none;
    Expr total = none;
    if (second.has_zero()) total = total - zero * sum_of(0, none, words, choice, steps);
    if (first.has_zero())
      total = total - steps.invariant(first.zero) * sum_of(1, zero, words, choice, steps);
    return arith::simplify(total);
  }

  void apply(const Choice& choice) {
    Grouped steps = steps_for(choice).value();
    const Words words{words_of(0, choice, steps), words_of(1, choice, steps)};
    const Factors invariant =
        factors_.with_coefficients([&](const Expr& e) { return steps.invariant(e); });

    Expr term = constant(choice.row->sum, 0);
    if (choice.sides[0].has_zero() || choice.sides[1].has_zero()) {
      const Expr start = correction(words, choice, steps);
      if (is_stepwise(choice)) {
        term = start;
      } else {
        const Expr whole = steps.hoisted_to(stage_.spatial_loops(), invariant.scaled(start));
        steps.stage.init =
            with(*stage_.init.as<Store>(), [&](Store& s) { s.value = s.value + whole; });
      }
    }
    for (size_t i = 0; i < words[0].size(); ++i)
      term = dot_of(choice, term, words[0][i], words[1][i]);
    term = invariant.scaled(cast(result_of(stage_)->dtype, term));
    if (!invariant.offset.empty()) {
      const Side& side = choice.sides.at(invariant.offset_side);
      const Expr zero = side.has_zero() ? steps.invariant(side.zero) : constant(kInt32, 0);
      // Multiply from the last factor on, so that the part which depends only on the rows is one
      // subexpression, and can be hoisted.
      Expr added = cast(term->dtype, sum_of(invariant.offset_side, zero, words, choice, steps));
      for (const Expr& factor : invariant.offset | std::views::reverse) added = factor * added;
      term = term + added;
    }
    steps.set_term(term);
    tidy(steps.stage);

    // A contraction could pack its rows into words itself, but would do so again for each block of
    // columns.
    const bool has_weights = choice.sides[0].is_constant || choice.sides[1].is_constant;
    if (has_weights || choice.stored_steps || !factors_.is_contraction(stage_)) {
      if (auto rows = hoist_rows(steps, factors_.own_loops(weight_side(), stage_)))
        stages_.push_back(std::move(*rows));
    }
    stages_.push_back(std::move(steps.stage));
  }

  const Nest& stage_;
  Factors factors_;
  Constants& constants_;
  Copies& copies_;
  arith::Facts facts_;
  std::vector<Nest> stages_;
};

}  // namespace

void use_dots(Run& run, Constants& constants, const Target& target, Copies& copies) {
  if (target.gpu) return;
  std::vector<Nest> stages;
  for (const Nest& stage : run.stages) {
    const auto factors = constants.is_constant(stage) ? std::nullopt : Factors::of(stage);
    std::vector<Nest> replacement;
    if (factors) replacement = DotRewriter(stage, *factors, constants, copies).run(target);
    if (factors && replacement.empty()) replacement = decode_by_words(stage, *factors);
    if (replacement.empty()) stages.push_back(stage);
    stages.insert(stages.end(), replacement.begin(), replacement.end());
  }
  run.stages = std::move(stages);
}

}  // namespace tenloom::graph
