// The derivative of each kind of reduction, with the extra stages that it needs.
#include "te/gradient/reductions.h"

#include "arith/polynomial.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/loops.h"
#include "ir/traverse.h"
#include "te/gradient/derivatives.h"
#include "te/gradient/gradient.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

class Reduction {
 public:
  Reduction(const ComputeOp& stage, const Reduce& reduction)
      : stage_(stage), op_(simple_operator(*reduction.combiner).value_or(BinaryOp::kAdd)) {
    Substitution from_zero;
    where_ = reduction.condition;
    for (const AxisRef& written : reduction.axis) {
      const AxisRef axis = made_rectangular(written);
      const Expr first = substitute(axis->min, from_zero);
      steps_.push_back(make<Axis>(axis->var, constant(axis->var->dtype, 0),
                                  substitute(axis->extent, from_zero), axis->role));
      from_zero[axis->var] = cast(axis->var->dtype, axis->var + first);
    }
    source_ = substitute(reduction.source[0], from_zero);
    where_ = substitute(where_, from_zero);
  }

  /// The result of the reduction without its initial value.
  Expr plain_result() const { return total("_plain", op_, source_); }

  std::vector<SourceGradient> source_gradients(const Sum& heads, const Expr& result) const {
    if (op_ == BinaryOp::kMul) return through_product(heads, result);
    if (op_ == BinaryOp::kAdd) return {{broadcast_over_steps(heads, heads.value), source_}};
    if (stage_.tag_name == kSharedExtreme) {
      const Expr wins = is_extreme(result);
      const Expr ties = total("_ties", BinaryOp::kAdd, cast(source_->dtype, wins));
      Sum terms = broadcast_over_steps(heads, heads.value / ties);
      terms.add_guard(wins);
      return {{terms, source_}};
    }
    // The reduction's condition holds at the first extreme, and so needs no guard of its own.
    Sum terms = heads;
    terms.axes.insert(terms.axes.end(), steps_.begin(), steps_.end());
    terms.add_guard(eq(position(), first_extreme(result)));
    return {{terms, source_}};
  }

 private:
  /// Widens a range, one end of which depends on a spatial axis, to all that it ever covers, and
  /// adds a condition. The reduction's axis then means the same at each point of the stage.
  AxisRef made_rectangular(const AxisRef& axis) {
    IndexFacts known(stage_.axis);
    const Expr first = known.simplify(axis->min);
    const Expr end = known.simplify(axis->min + axis->extent);
    const Sum points{stage_.axis, {}, nullptr};
    const Axes movers = points.axes_in({first, end});
    const bool moves_first = !points.axes_in({first}).empty();
    const Expr& moving = moves_first ? first : end;
    const Expr index = known.of(moving);
    if (movers.size() != 1 || !index || (moves_first && uses(end, movers[0]->var))) return axis;
    const int64_t slope = arith::Polynomial::of(index).stepping(known.twin(movers[0])).step;
    if (slope == 0) return axis;
    const VarRef& mover = movers[0]->var;
    const Expr place =
        (slope > 0) == moves_first ? constant(mover->dtype, 0) : movers[0]->extent - 1;
    const Expr widest = substitute(moving, {{mover, cast(mover->dtype, place)}});
    Sum guards{{}, {moves_first ? le(first, axis->var) : lt(axis->var, end)}, nullptr};
    guards.add_guard(where_);
    where_ = all_in_order(guards.guards);
    return make<Axis>(axis->var, moves_first ? widest : first,
                      max(moves_first ? end - widest : widest - first, 0), axis->role);
  }

  /// `value` at each step of the reduction, under its condition.
  Sum broadcast_over_steps(Sum heads, const Expr& value) const {
    heads.axes.insert(heads.axes.end(), steps_.begin(), steps_.end());
    heads.add_guard(where_);
    heads.value = value;
    return heads;
  }

  /// The results, at the stage's point, of another reduction over the same steps.
  Exprs totals(const std::string& suffix, const ReducerRef& combiner, const Exprs& values) const {
    Substitution renamed;
    const auto renewed = [&](const AxisRef& axis) {
      return renewed_axis(axis, axis->role, renamed);
    };
    const Axes axes = transformed(stage_.axis, renewed);
    const Axes steps = transformed(steps_, renewed);
    const auto moved = [&](const Expr& e) { return substitute(e, renamed); };
    const Exprs point = point_of(stage_.axis);
    return transformed(
        compute(stage_.name + suffix, axes,
                reduce(combiner, transformed(values, moved), steps, moved(where_), {})),
        [&](const TensorRef& tensor) { return read(tensor, point); });
  }

  Expr total(const std::string& suffix, BinaryOp op, const Expr& value) const {
    return totals(suffix, make_reducer(op, value->dtype), {value})[0];
  }

  /// `value`, read from a stage of its own, so that it is computed once for each output.
  Expr at_each_point(const std::string& suffix, const Expr& value) const {
    const Sum points{stage_.axis, {}, value};
    return read(points.to_stage(stage_.name + suffix, stage_.axis), point_of(stage_.axis));
  }

  /// The current step's number, which increases in the order of the reduction.
  Expr position() const {
    if (steps_.size() == 1) return steps_[0]->var;
    double count = 1;
    for (const AxisRef& axis : steps_)
      count *= static_cast<double>(as_int(axis->extent).value_or(INT32_MAX));
    Expr flat = constant(count < INT32_MAX ? kInt32 : kInt64, 0);
    const Sum box{steps_, {}, nullptr};
    for (const AxisRef& axis : steps_) {
      // Where an extent depends on another reduction axis, the radix must exceed any extent.
      const bool varies = !box.axes_in({axis->extent}).empty();
      const size_t bits_per_axis = 62 / steps_.size();
      const Expr radix = varies ? constant(kInt64, int64_t{1} << bits_per_axis) : axis->extent;
      flat = flat * radix + axis->var;
    }
    return flat;
  }

  /// Whether the source, which must be a plain read, equals the extreme. A NaN counts as equal.
  Expr is_extreme(const Expr& result) const {
    const auto* element = source_.as<TensorRead>();
    const bool is_given = element && element->producer->op.as<PlaceholderOp>();
    return eq(source_, is_given ? result : plain_result()) | ne(source_, source_);
  }

  /// The position of the first extreme. A source that is a formula gets an argmax reduction, since
  /// evaluating it a second time for a comparison might round differently.
  Expr first_extreme(const Expr& result) const {
    const Expr here = position();
    const Expr none = max_value(here->dtype);
    if (source_.as<TensorRead>() && is_int(where_, 1))
      return total("_position", BinaryOp::kMin, select(is_extreme(result), here, none));
    struct Candidate {
      VarRef value, position;
    };
    const Candidate best{make_var("best", source_->dtype), make_var("place", here->dtype)};
    const Candidate next{copy_var(best.value), copy_var(best.position)};
    const auto position_unless_beaten = [&](const Candidate& own, const Candidate& rival) {
      const Expr wins =
          op_ == BinaryOp::kMax ? le(rival.value, own.value) : le(own.value, rival.value);
      return select(wins | ne(own.value, own.value), own.position, none);
    };
    const Exprs combined{
        binary(op_, best.value, next.value),
        min(position_unless_beaten(best, next), position_unless_beaten(next, best))};
    const ReducerRef argmax = reducer({best.value, best.position}, {next.value, next.position},
                                      combined, {identity_of(op_, source_->dtype), none}, {});
    return totals("_position", argmax, {source_, here}).back();
  }

  /// The gradient of a product. A nonzero factor x gets result / x. A factor that is zero gets the
  /// product of the nonzero factors if it is the only zero. With two zeros it also gets that
  /// product times the other zero, written as their sum less itself, which keeps second derivatives
  /// right. With n zeros, derivatives below the order n vanish, and the others have no such closed
  /// form. A power of their sum vanishes to the same order, and then gives NaN and not a wrong
  /// zero.
  std::vector<SourceGradient> through_product(const Sum& heads, const Expr& result) const {
    const Expr& x = source_;
    const Expr is_zero = eq(x, 0);
    const Expr zeros = total("_zeros", BinaryOp::kAdd, cast(kInt32, is_zero));
    const Expr nonzero =
        heads.value * total("_nonzero", BinaryOp::kMul, if_then_else(is_zero, 1, x));
    const Expr sum = total("_sum", BinaryOp::kAdd, if_then_else(is_zero, x, 0));
    const Expr exponent = cast(x->dtype, max(zeros, 3)) - float_constant(x->dtype, 1.5);
    const Expr vanishing =
        heads.value * at_each_point("_vanishing", call(Intrinsic::kPow,
                                                       {call(Intrinsic::kAbs, {sum}), exponent}));
    const auto make_gradient = [&](const Expr& gradient, const Expr& guard, const Expr& slope) {
      Sum terms = broadcast_over_steps(heads, gradient);
      if (terms.is_rectangular()) {
        // Summing first keeps a running product's gradient linear in its length.
        Axes kept = terms.axes_in({x});
        kept.insert(kept.begin(), heads.axes.begin(), heads.axes.end() - std::ssize(stage_.axis));
        if (!contains<TensorRead>(where_))
          terms = terms.reduced_to(stage_.name + "_factor_grad", kept);
      }
      terms.add_guard(guard);
      terms.value = terms.value * slope;
      return SourceGradient{terms, x};
    };
    return {
        make_gradient(heads.value * result, logical_not(is_zero), 1 / x),
        make_gradient(select(eq(zeros, 1), nonzero, select(eq(zeros, 2), nonzero * sum, vanishing)),
                      is_zero, constant(x->dtype, 1)),
        make_gradient(select(eq(zeros, 2), nonzero, 0), is_zero, negate(x))};
  }

  const ComputeOp& stage_;
  BinaryOp op_;
  Axes steps_;
  Expr source_;
  Expr where_;
};

}  // namespace

std::vector<SourceGradient> reduction_gradients(const ComputeOp& stage, const Reduce& reduction,
                                                const Sum& heads, const Expr& result) {
  const Reduction steps(stage, reduction);
  const BinaryOp op = simple_operator(*reduction.combiner).value_or(BinaryOp::kAdd);
  const Expr& first = reduction.init.empty() ? reduction.combiner->identity[0] : reduction.init[0];
  if (same(first, identity_of(op, first->dtype))) return steps.source_gradients(heads, result);

  // With an initial value, the result is that value combined with the plain reduction.
  const Expr rest = steps.plain_result();
  std::vector<SourceGradient> source_gradients;
  for (const OperandGradient& share :
       operand_gradients(make<Binary>(first->dtype, op, first, rest), result, heads.value)) {
    Sum terms = heads;
    terms.value = share.gradient;
    if (share.guard) terms.add_guard(share.guard);
    if (share.operand == rest) {
      for (SourceGradient& part : steps.source_gradients(terms, rest))
        source_gradients.push_back(std::move(part));
    } else {
      source_gradients.push_back({terms, first});
    }
  }
  return source_gradients;
}

}  // namespace tenloom::te::graph
