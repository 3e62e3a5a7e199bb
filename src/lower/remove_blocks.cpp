#include <algorithm>

#include "arith/facts.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace tenloom::lower {

using namespace ir;

namespace {

Stmt as_stores(const Combine& step) {
  const Exprs olds =
      transformed(step.buffers, [&](const BufferRef& b) { return load(b, step.indices); });
  if (simple_operator(*step.reducer)) {
    return store(step.buffers[0], step.indices, apply_reducer(*step.reducer, olds, step.values)[0]);
  }
  // Every result is computed from the old accumulators.
  Vars vars;
  Exprs values;
  const auto named = [&](const Expr& value) -> Expr {
    values.push_back(value);
    return vars.emplace_back(make_var("t", value->dtype));
  };
  const Exprs accumulators = transformed(olds, named);
  const Exprs results = apply_reducer(*step.reducer, accumulators, transformed(step.values, named));
  Stmts stores;
  for (size_t i = 0; i < results.size(); ++i) {
    stores.push_back(store(step.buffers[i], step.indices, named(results[i])));
  }
  Stmt body = sequence(stores);
  for (size_t i = vars.size(); i-- > 0;) body = make<Bind>(vars[i], values[i], body);
  return body;
}

/// A block's init travels outward until it stands before the loops of its reduction.
class BlockRemover final : public Rewriter {
 public:
  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    if (const auto* block = s.as<Block>()) return open(*block);
    if (const auto* step = s.as<Combine>()) return sums_lanes(*step) ? s : as_stores(*step);
    if (const auto* loop = s.as<For>()) return pass_loop(*loop);
    const size_t first = travelling_.size();
    Stmt result = children(s);
    if (const auto* binding = s.as<Bind>()) {
      for (size_t i = first; i < travelling_.size(); ++i) {
        Stmt& init = travelling_[i].code;
        if (uses(init, binding->var)) init = make<Bind>(binding->var, binding->value, init);
      }
    }
    return result;
  }

 private:
  struct Init {
    Stmt code;
    Vars reduction;  // The loops that it has yet to pass.
    /// Whether it takes copies of spatial loops along. If not, it stops at the first of them, and
    /// runs there on the first step, which saves a pass over memory.
    bool copies_loops = false;
  };

  bool sums_lanes(const Combine& step) const {
    return std::ranges::any_of(loops_, [&](const For* loop) {
      const auto moves = [&](const Expr& index) { return uses(index, loop->var); };
      return loop->mode == LoopKind::kVectorized && std::ranges::none_of(step.indices, moves);
    });
  }

  Stmt open(const Block& block) {
    Substitution bindings;
    Exprs steps;
    Exprs points;
    for (size_t i = 0; i < block.axes.size(); ++i) {
      bindings[block.axes[i]->var] = block.bindings[i];
      (block.axes[i]->role == AxisKind::kReduce ? steps : points).push_back(block.bindings[i]);
    }
    const Stmt body = stmt(substitute(block.body, bindings));
    if (!block.init) return if_then(block.predicate, body);

    Init init{stmt(substitute(block.init, bindings)), {}, false};
    bool is_separable = true;
    for (const For* loop : loops_) {
      const auto is_used = [&](const Expr& binding) { return uses(binding, loop->var); };
      if (std::ranges::none_of(steps, is_used)) continue;
      is_separable &= std::ranges::none_of(points, is_used);
      init.reduction.push_back(loop->var);
      init.copies_loops |= arith::Facts().bounds(loop->extent).lo < 1;
    }
    if (!is_separable || init.reduction.empty()) {
      const Expr is_first =
          all_of(transformed(steps, [](const Expr& step) { return eq(step, 0); }));
      return if_then(block.predicate, sequence({if_then(is_first, init.code), body}));
    }
    init.copies_loops |= buffers_written(init.code).at(0)->scope == "local";
    Exprs guards = conjuncts(block.predicate);
    std::erase_if(guards, [&](const Expr& guard) {
      return std::ranges::any_of(init.reduction,
                                 [&](const VarRef& loop) { return uses(guard, loop); });
    });
    init.code = if_then(all_of(guards), init.code);
    travelling_.push_back(std::move(init));
    return if_then(block.predicate, body);
  }

  Stmt pass_loop(const For& loop) {
    std::vector<Init> outer = std::exchange(travelling_, {});
    loops_.push_back(&loop);
    const Stmt body = stmt(loop.body);
    loops_.pop_back();

    Stmts before;
    Stmts inside;
    for (Init& init : travelling_) {
      if (std::erase(init.reduction, loop.var) == 0) {
        if (!init.copies_loops) {
          const auto is_first = [](const VarRef& step) { return eq(step, 0); };
          inside.push_back(if_then(all_of(transformed(init.reduction, is_first)), init.code));
          continue;
        }
        if (uses(init.code, loop.var))
          init.code = make<For>(loop.var, loop.extent, loop.mode, init.code);
      }
      if (init.reduction.empty()) {
        before.push_back(init.code);
      } else {
        outer.push_back(std::move(init));
      }
    }
    travelling_ = std::move(outer);
    inside.push_back(body);
    before.emplace_back(make<For>(loop.var, loop.extent, loop.mode, sequence(inside)));
    return sequence(before);
  }

  std::vector<const For*> loops_;
  std::vector<Init> travelling_;
};

}  // namespace

Stmt remove_blocks(const Stmt& body) { return BlockRemover().stmt(body); }

}  // namespace tenloom::lower
