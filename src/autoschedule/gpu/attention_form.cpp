// Recognizes attention in a run of stages by its algebra, whichever operators spelled it.
#include <algorithm>

#include "arith/simplify.h"
#include "autoschedule/band.h"
#include "autoschedule/gpu/attention.h"
#include "autoschedule/stage.h"
#include "graph/access.h"
#include "ir/compare.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

/// `e` without its outer casts from one float type to another. A cast from float64 stays.
Expr without_rounding(const Expr& e) {
  const auto* conversion = e.as<Cast>();
  const bool rounds = conversion && e->dtype.is_float() && conversion->value->dtype.is_float() &&
                      conversion->value->dtype.bits <= 32;
  return rounds ? without_rounding(conversion->value) : e;
}

bool is_zero(const Expr& e) { return e.as<FloatImm>() && e.as<FloatImm>()->value == 0; }

/// Whether the stage is a rectangular reduction by `op` that starts from the identity.
bool reduces_by(const Nest& stage, BinaryOp op) {
  const auto* step = stage.body.as<Combine>();
  return step && is_schedulable(stage) && stage.is_rectangular() &&
         simple_operator(*step->reducer) == op &&
         same(stage.init.as<Store>()->value, identity_of(op, step->buffers[0]->dtype));
}

/// A load of `buffer` in `root`. Returns null if there is none, or if two differ in their
/// subscripts.
const Load* only_read(const NodeRef& root, const BufferRef& buffer) {
  const Load* found = nullptr;
  bool is_unique = true;
  for_each<Load>(root, [&](const Load& read) {
    if (read.buffer != buffer) return;
    is_unique &= !found || same(found->indices, read.indices);
    found = &read;
  });
  return is_unique ? found : nullptr;
}

/// Maps the stage's spatial loops to the subscripts of `element`, which is a load of its result.
Substitution at_element(const Nest& stage, const Load& element) {
  Substitution point;
  const Exprs own = result_indices(stage);
  for (size_t d = 0; d < own.size(); ++d) {
    if (own[d].as<Var>()) point[own[d]] = element.indices[d];
  }
  return point;
}

/// The stages that depend on a candidate for the scores, up to the last stage of a group. Their
/// formulas are compared in terms of that last stage's loops.
class Chain {
 public:
  Chain(const Group& group, size_t first)
      : run_(group.run()), last_(group.last()), facts_(last_.facts()), members_{first} {
    Buffers results{result_of(run_.stages[first])};
    for (size_t position = first + 1; position < group.members().back(); ++position) {
      const Nest& stage = run_.stages[position];
      if (std::ranges::none_of(buffers_read(stage.body),
                               [&](const BufferRef& b) { return has(results, b); }))
        continue;
      members_.push_back(position);
      results.push_back(result_of(stage));
      if (schedule::is_pointwise(stage)) {
        maps_.emplace(result_of(stage), stage);
      } else {
        reductions_.push_back(&stage);
      }
    }
  }

  const std::vector<size_t>& members() const { return members_; }

  /// Matches the chain against the following, in which `output` is the last product.
  ///
  ///     row_max = max over keys of logit(score)
  ///     total   = sum over keys of exp(logit(score) - shift(row_max))
  ///     weight  = exp(logit(score) - shift(row_max)) * factor(row_max, total)
  std::optional<Attention> as_attention(MatrixProduct output) {
    const Nest& product = run_.stages[members_[0]];
    if (reductions_.size() != 2) return std::nullopt;
    const Nest& max_stage = *reductions_[0];
    const Nest& total_stage = *reductions_[1];
    if (!reduces_by(max_stage, BinaryOp::kMax) || !reduces_by(total_stage, BinaryOp::kAdd) ||
        !std::ranges::all_of(members_, [&](size_t i) { return is_formula(run_.stages[i]); }))
      return std::nullopt;
    key_ = nontrivial(last_.reduction_loops())[0];
    const VarRef sum = make_var("sum", kFloat32);
    const Expr weight = inlined(output.operands[kRows][0].term);
    const Expr result = with_exponential_as(weight, sum);
    const Binary* exponent =
        result ? as_binary(without_rounding(exponential_->args[0]), BinaryOp::kSub) : nullptr;
    if (!exponent || uses(exponent->b, key_.var)) return std::nullopt;
    const Load* score = only_read(weight, result_of(product));
    const Load* row_max = only_read(weight, result_of(max_stage));
    const Load* total = only_read(weight, result_of(total_stage));
    if (!score || !row_max || !total) return std::nullopt;
    if (!can_speculate(score) || !can_speculate(row_max) || !can_speculate(total))
      return std::nullopt;
    if (!has_term(max_stage, *row_max, exponent->a) || !has_term(total_stage, *total, exponential_))
      return std::nullopt;
    // The shift must come from the maximum, and only the logit may read the score.
    if (!uses(exponent->b, row_max->buffer) || uses(result, score->buffer) ||
        uses(exponent->b, score->buffer))
      return std::nullopt;

    const Substitution point = at_element(product, *score);
    const Nest score_stage{
        product.name,
        joined({output.batches, output.loops[kRows], {key_}, product.reduction_loops()}),
        product.reduction,
        {},
        substitute(product.init, point),
        arith::simplify(substitute(product.body, point), facts_)};
    auto scores = MatrixProduct::with_sides(score_stage, {output.loops[kRows], {key_}});
    if (!scores || !scores->is_bilinear()) return std::nullopt;
    Attention attention{.scores = std::move(*scores), .output = std::move(output), .sum = sum};
    const auto with_placeholders = [&](const Expr& e) {
      return cast(kFloat32, rewrite<Load>(e, [&](const Load& read) -> Expr {
                    for (const auto& [replaced, var] : {std::pair(score, attention.score),
                                                        {row_max, attention.row_max},
                                                        {total, attention.total}}) {
                      if (read.buffer == replaced->buffer) return cast(read.dtype, var);
                    }
                    return nullptr;
                  }));
    };
    attention.logit = with_placeholders(exponent->a);
    attention.shift = with_placeholders(exponent->b);
    attention.result = with_placeholders(result);
    return attention;
  }

 private:
  /// `e` with all the chain's pointwise stages inlined, and simplified.
  Expr inlined(Expr e) {
    Expr before;
    while (e != before) {
      before = e;
      e = schedule::inline_loads(make<Evaluate>(e), maps_).as<Evaluate>()->value;
    }
    return arith::simplify(substitute(e, unit_loops_at_zero(last_.loops)), facts_);
  }

  /// Whether the loads in `e` are in bounds at every point, since the kernel evaluates them
  /// unconditionally.
  bool can_speculate(const Expr& e) const { return is_safe_anywhere(e, last_); }

  /// Whether `element` of the reduction's result is the reduction of `term` over all keys.
  bool has_term(const Nest& reduction, const Load& element, const Expr& term) {
    const Loops steps = nontrivial(reduction.reduction_loops());
    if (steps.size() != 1 || !arith::can_prove(eq(steps[0].extent, key_.extent)) ||
        uses(&element, key_.var))
      return false;
    Substitution point = at_element(reduction, element);
    point.merge(unit_loops_at_zero(reduction.reduction_loops()));
    point[steps[0].var] = key_.var;
    return same(
        without_rounding(inlined(substitute(reduction.body.as<Combine>()->values[0], point))),
        without_rounding(term));
  }

  /// `weight` with its exponential replaced by `sum`. The exponential is kept in `exponential_`.
  /// Returns null unless `weight` is one exponential times factors that are the same for all keys.
  /// Only then is a sum of weights the same formula of a sum of exponentials.
  Expr with_exponential_as(const Expr& weight, const VarRef& sum) {
    const Expr e = without_rounding(weight);
    const auto is_key_invariant = [&](const Expr& part) { return !uses(part, key_.var); };
    if (as_call(e, Intrinsic::kExp)) {
      exponential_ = e.as<Call>();
      return sum;
    }
    if (const auto* op = e.as<Binary>();
        op && (op->op == BinaryOp::kMul || op->op == BinaryOp::kDiv)) {
      const bool exponential_is_first = is_key_invariant(op->b);
      if (!exponential_is_first && (op->op != BinaryOp::kMul || !is_key_invariant(op->a)))
        return nullptr;
      const Expr scaled = with_exponential_as(exponential_is_first ? op->a : op->b, sum);
      if (!scaled) return nullptr;
      const Expr& factor = exponential_is_first ? op->b : op->a;
      return binary(op->op, scaled, cast(kFloat32, without_rounding(factor)));
    }
    // A choice between the weight and zero is a factor too, if it is the same for all keys.
    const Call* choice = as_choice(e);
    if (!choice) return nullptr;
    const Expr& condition = choice->args[0];
    const Expr& if_true = choice->args[1];
    const Expr& if_false = choice->args[2];
    if (!is_key_invariant(condition) ||
        (choice->op == Intrinsic::kIfThenElse && !can_speculate(e)) ||
        is_zero(if_true) == is_zero(if_false))
      return nullptr;
    const bool exponential_is_first = is_zero(if_false);
    const Expr taken = with_exponential_as(exponential_is_first ? if_true : if_false, sum);
    if (!taken) return nullptr;
    return select(exponential_is_first ? condition : logical_not(condition), taken, 0);
  }

  const Run& run_;
  const Nest& last_;
  arith::Facts facts_;
  std::vector<size_t> members_;
  std::unordered_map<BufferRef, Nest> maps_;
  std::vector<const Nest*> reductions_;
  Loop key_;  // The last stage's reduction loop.
  Ref<const Call> exponential_;
};

bool is_float32_sum(const Nest& stage) {
  return reduces_by(stage, BinaryOp::kAdd) && result_of(stage)->dtype == kFloat32 &&
         !has_runtime_check(stage.body);
}

}  // namespace

std::optional<Attention> Attention::of(Group& group) {
  constexpr size_t kMaxChainLength = 15;
  const Nest& last = group.last();
  if (!is_float32_sum(last) || nontrivial(last.reduction_loops()).size() != 1) return std::nullopt;
  const auto epilogue = plain_epilogue(group, last);
  const auto output = MatrixProduct::of(last, epilogue ? &epilogue->stage : nullptr);
  if (!output || !output->is_bilinear()) return std::nullopt;
  const size_t end = group.members().back();
  for (size_t back = 1; back <= std::min(end, kMaxChainLength); ++back) {
    const size_t first = end - back;
    if (!is_float32_sum(group.run().stages[first])) continue;
    Chain chain(group, first);
    std::optional<Attention> attention = chain.as_attention(*output);
    if (!attention) continue;
    Group whole = group;
    whole.grow([&](size_t position) { return has(chain.members(), position); });
    // The kernel stores no result of the chain, so nothing but the weights may need one.
    const auto is_internal = [&](size_t member) {
      const BufferRef result = result_of(group.run().stages[member]);
      return has(whole.members(), member) && whole.keeps(result) &&
             !uses(output->operands[kColumns][0].term, result) &&
             !(output->epilogue && uses(output->epilogue, result));
    };
    if (!std::ranges::all_of(chain.members(), is_internal) || has_runtime_check(attention->logit) ||
        has_runtime_check(attention->result) || uses(attention->logit, attention->row_max) ||
        uses(attention->shift, attention->total))
      return std::nullopt;
    group = std::move(whole);
    if (epilogue) group.take(*epilogue);
    return attention;
  }
  return std::nullopt;
}

}  // namespace tenloom::autoschedule
