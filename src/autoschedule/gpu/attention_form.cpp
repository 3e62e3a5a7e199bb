// Finds an attention in a run of stages, by its algebra.
#include <algorithm>

#include "arith/simplify.h"
#include "autoschedule/gpu/attention.h"
#include "autoschedule/stage.h"
#include "graph/access.h"
#include "ir/compare.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

Expr without_rounding(const Expr& e) {
  const auto* conversion = e.as<Cast>();
  const bool rounds = conversion && e->dtype.is_float() && conversion->value->dtype.is_float() &&
                      conversion->value->dtype.bits <= 32;
  return rounds ? without_rounding(conversion->value) : e;
}

bool is_zero(const Expr& e) { return e.as<FloatImm>() && e.as<FloatImm>()->value == 0; }

bool reduces_by(const Nest& stage, BinaryOp op) {
  const auto* step = stage.body.as<Combine>();
  return step && is_schedulable(stage) && stage.is_rectangular() &&
         simple_operator(*step->reducer) == op &&
         same(stage.init.as<Store>()->value, identity_of(op, step->buffers[0]->dtype));
}

/// The only element of a buffer that `root` reads, or null.
const Load* only_read(const NodeRef& root, const BufferRef& buffer) {
  const Load* found = nullptr;
  bool is_alone = true;
  for_each<Load>(root, [&](const Load& read) {
    if (read.buffer != buffer) return;
    is_alone &= !found || same(found->indices, read.indices);
    found = &read;
  });
  return is_alone ? found : nullptr;
}

Substitution at_element(const Nest& stage, const Load& element) {
  Substitution point;
  const Exprs own = result_indices(stage);
  for (size_t d = 0; d < own.size(); ++d) {
    if (own[d].as<Var>()) point[own[d]] = element.indices[d];
  }
  return point;
}

/// The stages from a product to the last of a group, all in terms of that one's loops.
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

  std::optional<Attention> as_attention(MatrixProduct mix) {
    const Nest& product = run_.stages[members_[0]];
    if (reductions_.size() != 2 || !reduces_by(*reductions_[0], BinaryOp::kMax) ||
        !reduces_by(*reductions_[1], BinaryOp::kAdd) ||
        !std::ranges::all_of(members_, [&](size_t i) { return is_formula(run_.stages[i]); }))
      return std::nullopt;
    key_ = nontrivial(last_.reduction_loops())[0];
    const VarRef sum = make_var("sum", kFloat32);
    const Expr weight = expanded(mix.operands[kRows][0].term);
    const Expr result = with_power_as(weight, sum);
    const Binary* exponent =
        result ? as_binary(without_rounding(power_->args[0]), BinaryOp::kSub) : nullptr;
    if (!exponent || uses(exponent->b, key_.var)) return std::nullopt;
    const Load* score = only_read(weight, result_of(product));
    const Load* top = only_read(weight, result_of(*reductions_[0]));
    const Load* total = only_read(weight, result_of(*reductions_[1]));
    if (!score || !top || !total || !needs_no_condition(score) || !needs_no_condition(top) ||
        !needs_no_condition(total) || !has_term(*reductions_[0], *top, exponent->a) ||
        !has_term(*reductions_[1], *total, power_) || !uses(exponent->b, top->buffer) ||
        uses(result, score->buffer) || uses(exponent->b, score->buffer))
      return std::nullopt;

    const Substitution point = at_element(product, *score);
    const Nest placed{product.name,
                      joined({mix.batches, mix.loops[kRows], {key_}, product.reduction_loops()}),
                      product.reduction,
                      {},
                      substitute(product.init, point),
                      arith::simplify(substitute(product.body, point), facts_)};
    auto scores = MatrixProduct::with_sides(placed, {mix.loops[kRows], {key_}});
    if (!scores || !scores->is_bilinear()) return std::nullopt;
    Attention attention{.scores = std::move(*scores), .mix = std::move(mix), .sum = sum};
    const auto named = [&](const Expr& e) {
      return cast(kFloat32, rewrite<Load>(e, [&](const Load& read) -> Expr {
                    for (const auto& [figure, var] : {std::pair(score, attention.score),
                                                      {top, attention.top},
                                                      {total, attention.total}}) {
                      if (read.buffer == figure->buffer) return cast(read.dtype, var);
                    }
                    return nullptr;
                  }));
    };
    attention.logit = named(exponent->a);
    attention.shift = named(exponent->b);
    attention.result = named(result);
    return attention;
  }

 private:
  Expr expanded(Expr e) {
    for (Expr before; std::exchange(before, e) != e;)
      e = schedule::inline_loads(make<Evaluate>(e), maps_).as<Evaluate>()->value;
    return arith::simplify(substitute(e, unit_loops_at_zero(last_.loops)), facts_);
  }

  /// Whether it may be evaluated at every point, as the kernel does.
  bool needs_no_condition(const Expr& e) const { return is_safe_anywhere(e, last_); }

  /// Whether that element of a reduction's result combines `term` for each key.
  bool has_term(const Nest& reduction, const Load& element, const Expr& term) {
    const Loops steps = nontrivial(reduction.reduction_loops());
    if (steps.size() != 1 || !arith::can_prove(eq(steps[0].extent, key_.extent)) ||
        uses(&element, key_.var))
      return false;
    Substitution point = at_element(reduction, element);
    point.merge(unit_loops_at_zero(reduction.reduction_loops()));
    point[steps[0].var] = key_.var;
    return same(
        without_rounding(expanded(substitute(reduction.body.as<Combine>()->values[0], point))),
        without_rounding(term));
  }

  /// Null unless `weight` is one exponential times what all keys share. So a sum of weights is the
  /// same formula of a sum of exponentials.
  Expr with_power_as(const Expr& weight, const VarRef& sum) {
    const Expr e = without_rounding(weight);
    const auto is_shared = [&](const Expr& part) { return !uses(part, key_.var); };
    if (as_call(e, Intrinsic::kExp)) {
      power_ = e.as<Call>();
      return sum;
    }
    if (const auto* op = e.as<Binary>();
        op && (op->op == BinaryOp::kMul || op->op == BinaryOp::kDiv)) {
      const bool is_first = is_shared(op->b);
      const Expr scaled = is_first || (op->op == BinaryOp::kMul && is_shared(op->a))
                              ? with_power_as(is_first ? op->a : op->b, sum)
                              : nullptr;
      return scaled ? binary(op->op, scaled,
                             cast(kFloat32, without_rounding(is_first ? op->b : op->a)))
                    : nullptr;
    }
    const Call* choice =
        as_call(e, Intrinsic::kSelect) ? e.as<Call>() : as_call(e, Intrinsic::kIfThenElse);
    if (!choice || !is_shared(choice->args[0]) ||
        (choice->op == Intrinsic::kIfThenElse && !needs_no_condition(e)) ||
        is_zero(choice->args[1]) == is_zero(choice->args[2]))
      return nullptr;
    const bool is_first = is_zero(choice->args[2]);
    const Expr taken = with_power_as(choice->args[is_first ? 1 : 2], sum);
    return taken ? select(is_first ? choice->args[0] : logical_not(choice->args[0]), taken, 0)
                 : nullptr;
  }

  const Run& run_;
  const Nest& last_;
  arith::Facts facts_;
  std::vector<size_t> members_;
  std::unordered_map<BufferRef, Nest> maps_;
  std::vector<const Nest*> reductions_;
  Loop key_;
  Ref<const Call> power_;
};

bool is_float32_sum(const Nest& stage) {
  return reduces_by(stage, BinaryOp::kAdd) && result_of(stage)->dtype == kFloat32 &&
         !contains<StringImm>(stage.body);
}

}  // namespace

std::optional<Attention> Attention::of(Group& group) {
  constexpr size_t kLongestChain = 15;
  const Nest& last = group.last();
  if (!is_float32_sum(last) || nontrivial(last.reduction_loops()).size() != 1) return std::nullopt;
  const auto epilogue = plain_epilogue(group, last);
  const auto mix = MatrixProduct::of(last, epilogue ? &epilogue->stage : nullptr);
  if (!mix || !mix->is_bilinear()) return std::nullopt;
  const size_t end = group.members().back();
  for (size_t back = 1; back <= std::min(end, kLongestChain); ++back) {
    const size_t first = end - back;
    if (!is_float32_sum(group.run().stages[first])) continue;
    Chain chain(group, first);
    std::optional<Attention> attention = chain.as_attention(*mix);
    if (!attention) continue;
    Group whole = group;
    whole.grow([&](size_t position) { return has(chain.members(), position); });
    const auto is_kept = [&](size_t member) {
      const BufferRef result = result_of(group.run().stages[member]);
      return has(whole.members(), member) && whole.keeps(result) &&
             !uses(mix->operands[kColumns][0].term, result) &&
             !(mix->epilogue && uses(mix->epilogue, result));
    };
    if (!std::ranges::all_of(chain.members(), is_kept) || contains<StringImm>(attention->logit) ||
        contains<StringImm>(attention->result) || uses(attention->logit, attention->top) ||
        uses(attention->shift, attention->total))
      return std::nullopt;
    group = std::move(whole);
    if (epilogue) group.take(*epilogue);
    return attention;
  }
  return std::nullopt;
}

}  // namespace tenloom::autoschedule
