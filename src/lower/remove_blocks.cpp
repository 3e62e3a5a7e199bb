#include <algorithm>

#include "arith/dependence.h"
#include "arith/facts.h"
#include "ir/build.h"
#include "ir/loops.h"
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

/// Whether it matters which of the two runs first.
bool conflict(const NodeRef& a, const NodeRef& b) {
  const auto disturbs = [](const NodeRef& writer, const NodeRef& other) {
    return std::ranges::any_of(buffers_written(writer),
                               [&](const BufferRef& buffer) { return uses(other, buffer); });
  };
  return disturbs(a, b) || disturbs(b, a) || (b->has_effects && contains<Return>(b));
}

/// The bindings of the spatial axes along which a block's points may share an element, so that the
/// init of one may not run before the steps of another.
Exprs entangled_bindings(const Block& block) {
  const Loops axes =
      transformed(block.axes, [](const AxisRef& a) { return Loop{a->var, a->extent}; });
  const Stmt code = wrap(axes, sequence({block.init, block.body}));
  arith::Facts facts;
  Exprs bindings;
  for (const BufferRef& buffer : arith::outputs_of(code)) {
    const Vars apart =
        arith::separating_loops(arith::accesses_in(code, buffer), vars_of(axes), facts);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (block.axes[i]->role != AxisKind::kReduce && !has(apart, axes[i].var) &&
          !is_int(axes[i].extent, 1))
        bindings.push_back(block.bindings[i]);
    }
  }
  return bindings;
}

/// A block's init travels outward until it stands before the loops of its reduction. Where it can
/// go no further, it runs on their first step.
class BlockRemover final : public Rewriter {
 public:
  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    if (const auto* block = s.as<Block>()) return open(*block);
    if (const auto* step = s.as<Combine>())
      return sums_lanes(*step) || is_on_threads() ? s : as_stores(*step);
    if (const auto* loop = s.as<For>()) return pass_loop(*loop);
    if (const auto* branch = s.as<If>()) {
      const Stmt then_case = under(branch->condition, branch->then_case);
      return if_then(
          branch->condition, then_case,
          branch->else_case ? under(logical_not(branch->condition), branch->else_case) : nullptr);
    }
    if (const auto* steps = s.as<Seq>()) {
      return sequence(transformed(steps->seq, [&](const Stmt& part) {
        return through(part, [&](const Init& init) {
          return std::ranges::none_of(steps->seq, [&](const Stmt& other) {
            return &other != &part && conflict(init.code, other);
          });
        });
      }));
    }
    const std::vector<NodeRef> defined = definitions(*s);
    return downcast<StmtNode>(map_children(s, [&](const NodeRef& child) -> NodeRef {
      if (!child.as<StmtNode>()) return child;
      return through(downcast<StmtNode>(child), [&](const Init& init) {
        return !s.as<While>() && std::ranges::none_of(defined, [&](const NodeRef& item) {
          return uses(init.code, item);
        });
      });
    }));
  }

 private:
  struct Init {
    Stmt code;
    Loops reduction;  // The loops that it has yet to pass.
    /// Whether it takes copies of spatial loops along. If not, it stops at the first of them, which
    /// saves a pass over memory.
    bool copies_loops = false;
    Exprs barriers = {};  // It takes along no loop that these use.

    Stmt on_first_step() const {
      return if_then(
          all_of(transformed(reduction, [](const Loop& step) { return eq(step.var, 0); })), code);
    }
  };

  /// `s` without blocks. Those of its inits stay with it that `passes` refuses.
  Stmt through(const Stmt& s, FunctionRef<bool(Init&)> passes) {
    std::vector<Init> outer = std::exchange(travelling_, {});
    const Stmt body = stmt(s);
    Stmts staying;
    for (Init& init : travelling_) {
      if (passes(init)) {
        outer.push_back(std::move(init));
      } else {
        staying.push_back(init.on_first_step());
      }
    }
    travelling_ = std::move(outer);
    staying.push_back(body);
    return sequence(staying);
  }

  Stmt under(const Expr& condition, const Stmt& s) {
    return through(s, [&](Init& init) {
      if (condition->is_volatile || uses_any(condition, init.reduction)) return false;
      init.code = if_then(condition, init.code);
      return true;
    });
  }

  bool is_on_threads() const {
    return std::ranges::count(loops_, LoopKind::kThread, &Loop::mode) > 0;
  }

  bool sums_lanes(const Combine& step) const {
    return simple_operator(*step.reducer) && std::ranges::any_of(loops_, [&](const Loop& loop) {
             const auto moves = [&](const Expr& index) { return uses(index, loop.var); };
             return loop.mode == LoopKind::kVectorized && std::ranges::none_of(step.indices, moves);
           });
  }

  /// Whether the block only adds up partial results that another has left in registers.
  static bool drains_registers(const Block& block) {
    const auto is_local = [](const BufferRef& buffer) { return buffer->scope == "local"; };
    const auto* step = block.body.as<Combine>();
    return step && !is_local(step->buffers[0]) && step->values[0].as<Load>() &&
           is_local(step->values[0].as<Load>()->buffer);
  }

  /// Whether another loop stands inside one of these.
  bool is_interleaved(const Loops& reduction) const {
    return reduction.size() < loops_.size() &&
           vars_of(reduction) != vars_of({loops_.end() - std::ssize(reduction), loops_.end()});
  }

  Stmt open(const Block& block) {
    const Substitution bindings = bindings_of(block);
    const Stmt body = under(block.predicate, substitute(block.body, bindings));
    if (!block.init) return if_then(block.predicate, body);

    const Stmt code = through(substitute(block.init, bindings), [](const Init&) { return false; });
    Init init{code, reduction_loops_of(block, loops_), !drains_registers(block)};
    const bool may_be_empty = std::ranges::any_of(
        init.reduction, [](const Loop& loop) { return arith::Facts().bounds(loop.extent).lo < 1; });
    init.copies_loops |= may_be_empty;
    if (init.copies_loops && !(may_be_empty && block.body.as<Combine>()) &&
        is_interleaved(init.reduction))
      init.barriers = entangled_bindings(block);
    const auto reduces = [&](const Expr& e) { return uses_any(e, init.reduction); };
    if (init.reduction.empty() || std::ranges::any_of(bindings_that(block, false), reduces) ||
        uses_any(code, init.reduction) || !is_int(starts_at(block, init.reduction), 1)) {
      return if_then(block.predicate, sequence({if_then(starts_at(block, {}), code), body}));
    }
    init.code = if_then(all_of(guards_outside(block, init.reduction)), code);
    travelling_.push_back(std::move(init));
    return if_then(block.predicate, body);
  }

  Stmt pass_loop(const For& loop) {
    loops_.push_back(Loop::of(loop));
    const Stmt body = through(loop.body, [&](Init& init) {
      if (std::erase_if(init.reduction, [&](const Loop& step) { return step.var == loop.var; }) > 0)
        return true;
      if (!init.copies_loops || loop.extent->is_volatile || uses_any(loop.extent, init.reduction))
        return false;
      const auto is_barred = [&](const Expr& binding) { return uses(binding, loop.var); };
      if (!uses(init.code, loop.var)) return is_int(loop.extent, 1);
      if (!is_int(loop.extent, 1) && std::ranges::any_of(init.barriers, is_barred)) return false;
      init.code = make<For>(loop.var, loop.extent, loop.mode, init.code,
                            loop.mode == LoopKind::kThread ? loop.attributes : Attributes{});
      return true;
    });
    loops_.pop_back();
    Stmts arrived;
    std::erase_if(travelling_, [&](const Init& init) {
      if (init.reduction.empty()) arrived.push_back(init.code);
      return init.reduction.empty();
    });
    arrived.emplace_back(make<For>(loop.var, loop.extent, loop.mode, body, loop.attributes));
    return sequence(arrived);
  }

  Loops loops_;
  std::vector<Init> travelling_;
};

}  // namespace

Stmt remove_blocks(const Stmt& body) { return BlockRemover().stmt(body); }

}  // namespace tenloom::lower
