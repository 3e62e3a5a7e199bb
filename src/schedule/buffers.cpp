// The primitives that introduce a buffer indexed by loops, which therefore need no region
// inference.
#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/dots.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "schedule/algebra.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

BufferRef buffer_over(const Loops& loops, std::string name, DType dtype, const std::string& scope) {
  const Exprs shape =
      transformed(loops, [](auto& loop) { return arith::simplify(max(loop.extent, 0)); });
  return make<Buffer>(std::move(name), dtype, shape, scope);
}

/// `nest` with `inner` in place of its loops from position `first` on.
Nest with_inner_loops(Nest nest, size_t first, const Loops& inner) {
  nest.loops.resize(first);
  nest.loops.insert(nest.loops.end(), inner.begin(), inner.end());
  return nest;
}

/// Whether a guard that holds for some iteration of `loop` also holds for the earlier ones.
bool bounds_from_above(const Expr& guard, const VarRef& loop, const arith::Facts& facts) {
  const auto slack = arith::slack_of(guard);
  if (!slack) return false;
  const auto line = slack->linear_in(loop);
  return line && facts.bounds(line->slope).hi <= 0;
}

/// Rewrites `x // c < n` as `x < n * c` where x depends on `loop`. Fusing loops leaves such guards.
Expr without_quotients(const Expr& guard, const VarRef& loop) {
  const auto slack = arith::slack_of(guard);
  if (!slack) return guard;
  for (const arith::Polynomial::Term& term : slack->terms()) {
    const Binary* quotient = as_binary(term.factors[0], BinaryOp::kFloorDiv);
    if (!quotient || term.coefficient != -1 || term.factors.size() > 1 ||
        !uses(quotient->a, loop) || as_int(quotient->b).value_or(0) <= 0)
      continue;
    const Expr limit = (*slack + arith::Polynomial::atom(term.factors[0]) + 1).to_expr();
    return without_quotients(lt(quotient->a, limit * quotient->b), loop);
  }
  return guard;
}

/// Replaces an expression wherever it is evaluated unconditionally.
class Unconditional final : public Rewriter {
 public:
  Unconditional(Expr value, Expr replacement)
      : value_(std::move(value)), replacement_(std::move(replacement)) {}

  Expr expr(const Expr& e) override {
    if (same(e, value_)) return replacement_;
    const Call* choice = as_call(e, Intrinsic::kIfThenElse);
    if (!choice) return children(e);
    const Expr condition = expr(choice->args[0]);
    return condition == choice->args[0] ? e
                                        : if_then_else(condition, choice->args[1], choice->args[2]);
  }

  Stmt stmt(const Stmt& s) override { return s.as<If>() || s.as<For>() ? s : children(s); }

 private:
  Expr value_;
  Expr replacement_;
};

/// Makes the values of a statement safe to compute where `guard` fails.
class Padder final : public Rewriter {
 public:
  Padder(const Buffers& made, const Buffers& in_bounds, VarRef loop, Expr guard, Expr last_valid)
      : made_(made),
        in_bounds_(in_bounds),
        loop_(std::move(loop)),
        guard_(std::move(guard)),
        last_valid_(std::move(last_valid)) {}

  Expr expr(const Expr& e) override {
    const auto* read = e.as<Load>();
    // A buffer that `stage` or `accumulate` indexed by this loop has an element for each iteration.
    if (read && has(made_, read->buffer) && has(read->indices, loop_)) return e;
    if (read && has(in_bounds_, read->buffer)) return e;
    if (last_valid_) return e == loop_ ? min(loop_, last_valid_) : children(e);
    if (e.as<Let>() || as_word_load(e)) return zero_unless_valid(e);
    return read ? zero_unless_valid(e) : children(e);
  }

  Stmt stmt(const Stmt& s) override {
    if (const auto* write = s.as<Store>()) {
      return with(*write, [this](Store& padded) { padded.value = expr(padded.value); });
    }
    if (!s.as<Combine>()) return children(s);
    return with(*s.as<Combine>(), [this](Combine& padded) {
      for (Expr& value : padded.values) value = expr(value);
      padded.reducer = children(padded.reducer);
    });
  }

 private:
  Expr zero_unless_valid(const Expr& e) const {
    return uses(e, loop_) ? if_then_else(guard_, e, 0) : e;
  }

  const Buffers& made_;
  const Buffers& in_bounds_;
  VarRef loop_;
  Expr guard_;
  Expr last_valid_;
};

}  // namespace

std::string Schedule::stage(const std::string& block, const Expr& value, const VarRef& at,
                            const std::string& scope, const VarRef& last) {
  const Stmts path = path_to(block);
  Nest consumer = nest(block);
  const size_t first = consumer.position(at);
  const Stmt top = find_loop(at);
  for (const BufferRef& buffer : buffers_read(value)) {
    if (has(buffers_written(top), buffer)) {
      refuse("stage", "'", buffer->name, "' is written inside loop '", at->name,
             "': choose an inner loop");
    }
  }

  Loops dimensions;
  Nest producer{"", {}, {}, consumer.guards, nullptr, nullptr};
  const arith::Facts facts = consumer.facts();
  for (size_t i = first; i < consumer.loops.size(); ++i) {
    const Loop& loop = consumer.loops[i];
    if (uses(value, loop.var)) {
      dimensions.push_back({loop.var, loop.extent});
      continue;
    }
    // The producer does not have this loop, so its guards must not use it.
    for (Expr& guard : producer.guards) {
      if (!uses(guard, loop.var)) continue;
      const auto is_shared = [&](const Loop& l) {
        return uses(guard, l.var) && uses(value, l.var);
      };
      if (bounds_from_above(guard, loop.var, facts)) {
        guard = substitute(guard, {{loop.var, index_constant(0)}});
      } else if (std::ranges::none_of(consumer.loops, is_shared)) {
        guard = bool_constant(true);
      } else {
        refuse("stage", "the condition ", guard, " of block '", block, "' ties ", value,
               " to loop '", loop.var->name, "': stage it inside that loop");
      }
    }
  }
  std::ranges::stable_partition(dimensions, [&](const Loop& loop) { return loop.var != last; });

  const Buffers sources = buffers_read(value);
  producer.name = unused_block_name((sources.empty() ? block : sources[0]->name) + "_pack");
  const BufferRef buffer = buffer_over(dimensions, producer.name, value->dtype, scope);
  producer.loops = with_inner_loops(consumer, first, dimensions).loops;
  producer.body = store(buffer, point_of(dimensions), value);
  producer.renew_loops(first);

  const Expr staged = load(buffer, point_of(dimensions));
  const Stmt body = Unconditional(value, staged).stmt(consumer.body);
  if (body == consumer.body)
    refuse("stage", "block '", block, "' does not always evaluate ", value);
  // Since the value is staged anyway, its conditional uses read the buffer too.
  consumer.body = rewrite<ExprNode>(
      body, [&](const ExprNode& e) { return same(Expr(&e), value) ? staged : nullptr; });
  replace(path.back(), consumer.close());
  const Stmt reader = find_loop(at);
  replace(reader, allocate({buffer}, sequence({producer.to_stmt(first), reader})));
  made_.push_back(buffer);
  return producer.name;
}

std::string Schedule::accumulate(const std::string& block, const VarRef& at,
                                 const std::string& scope, const Vars& kept) {
  const auto [original, top] = perfect_nest("accumulate", block, at);
  const auto* step = original.body.as<Combine>();
  if (!step || !original.init) refuse("accumulate", "block '", block, "' is not a reduction");
  const size_t first = original.position(at);
  Loops dimensions;
  Nest update = original;
  update.reduction.clear();
  for (size_t i = first; i < original.loops.size(); ++i) {
    const Loop& loop = original.loops[i];
    if (original.reduces(loop.var) && !has(kept, loop.var)) {
      update.reduction.push_back(loop.var);
    } else {
      dimensions.push_back(loop);
    }
  }
  const Exprs indices = point_of(dimensions);
  const Buffers partials = transformed(step->buffers, [&](const BufferRef& result) {
    return buffer_over(dimensions, result->name + "_acc", result->dtype, scope);
  });
  const Exprs totals = transformed(partials, [&](const BufferRef& b) { return load(b, indices); });
  update.body = make<Combine>(partials, indices, step->reducer, step->values);

  Nest finish = with_inner_loops(original, first, dimensions);
  finish.name = unused_block_name(block + "_store");
  std::erase_if(finish.reduction, [&](const VarRef& loop) { return update.reduces(loop); });
  std::erase_if(finish.guards, [&](const Expr& guard) {
    return std::ranges::any_of(update.reduction,
                               [&](const VarRef& loop) { return uses(guard, loop); });
  });

  if (finish.reduction.empty()) {
    // The accumulators see the whole reduction, so they take over its initial values.
    Stmts stores;
    for (size_t i = 0; i < partials.size(); ++i) {
      update.init = rewrite<Store>(update.init, [&](const Store& s) {
        return s.buffer == step->buffers[i] ? store(partials[i], indices, s.value) : nullptr;
      });
      stores.push_back(store(step->buffers[i], step->indices, totals[i]));
    }
    finish.init = nullptr;
    finish.body = sequence(stores);
  } else if (const ReducerRef merger = merger_of(step->reducer)) {
    const Exprs starts = neutral_values(*merger);
    Stmts stores;
    for (size_t i = 0; i < partials.size(); ++i)
      stores.push_back(store(partials[i], indices, starts[i]));
    update.init = sequence(stores);
    finish.body = make<Combine>(step->buffers, step->indices, merger, totals);
    // Only a simple operator can be reduced across the lanes of a vector.
    for (Loop& loop : finish.loops) {
      if (!simple_operator(*merger) && finish.reduces(loop.var) &&
          loop.mode == LoopKind::kVectorized)
        loop.mode = LoopKind::kSerial;
    }
  } else {
    refuse("accumulate", "the combiner of block '", block, "' may depend on the order of its ",
           "steps: accumulate outside all of its reduction loops");
  }
  finish.renew_loops(first);
  replace(top, allocate(partials, sequence({update.to_stmt(first), finish.to_stmt(first)})));
  made_.insert(made_.end(), partials.begin(), partials.end());
  return finish.name;
}

void Schedule::pad(const std::string& block, const VarRef& loop, Padding padding,
                   const Buffers& always_in_bounds) {
  Nest padded = nest(block);
  for (const BufferRef& buffer : buffers_written(padded.body)) {
    if (!has(made_, buffer) || padded.reduces(loop)) {
      refuse("pad", "padding loop '", loop->name, "' of block '", block, "' would change '",
             buffer->name, "': pad a spatial loop of a staged or accumulated block");
    }
  }
  for (Expr& guard : padded.guards) {
    if (!uses(guard, loop)) continue;
    guard = without_quotients(guard, loop);
    const auto [step, rest] = arith::slack_along(guard, loop);
    if (step >= 0 || (padding == Padding::kRepeatLast && step != -1)) {
      refuse("pad", "the condition ", guard, " of block '", block, "' is no limit on loop '",
             loop->name, "' alone: pad the innermost loop of a split");
    }
    Padder padder(made_, always_in_bounds, loop, guard,
                  padding == Padding::kRepeatLast ? rest.to_expr() : nullptr);
    padded.body = padder.stmt(padded.body);
    if (padded.init) padded.init = padder.stmt(padded.init);
    // The loop's first iteration must still satisfy the guard. The other guards usually imply that.
    const Expr first_is_real = substitute(guard, {{loop, index_constant(0)}});
    guard = bool_constant(true);
    arith::Facts facts = padded.facts();
    facts.assume(all_of(padded.guards));
    if (!arith::can_prove(first_is_real, facts)) guard = first_is_real;
  }
  replace(path_to(block).back(), padded.close());
}

void Schedule::pad_lines(const BufferRef& buffer, int64_t count) {
  const auto made = std::ranges::find(made_, buffer);
  if (made == made_.end() || buffer->shape.empty())
    refuse("pad_lines", "'", buffer->name, "' is no array that a step has made");
  *made = with(*buffer, [&](Buffer& wider) { wider.shape.back() = wider.shape.back() + count; });
  replace(root(), substitute(root(), {{buffer, *made}}));
}

}  // namespace tenloom::schedule
