// Replaces blocks by plain statements, and moves each reduction's init in front of its loops.
//
//     for i: for k: for j:               for i:
//       block C:                    ->     for j: C[i, j] = 0
//         init: C[i, j] = 0                for k: for j: C[i, j] = C[i, j] + v
//         C[i, j] += v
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
  const Exprs old_values =
      transformed(step.buffers, [&](const BufferRef& b) { return load(b, step.indices); });
  if (simple_operator(*step.reducer)) {
    return store(step.buffers[0], step.indices,
                 apply_reducer(*step.reducer, old_values, step.values)[0]);
  }
  // Every result is computed from the old accumulators.
  Vars vars;
  Exprs values;
  const auto named = [&](const Expr& value) -> Expr {
    values.push_back(value);
    return vars.emplace_back(make_var("t", value->dtype));
  };
  const Exprs accumulators = transformed(old_values, named);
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
  const auto writes_operand_of = [](const NodeRef& writer, const NodeRef& other) {
    return std::ranges::any_of(buffers_written(writer),
                               [&](const BufferRef& buffer) { return uses(other, buffer); });
  };
  return writes_operand_of(a, b) || writes_operand_of(b, a) ||
         (b->has_effects && contains<Return>(b));
}

/// The bindings of the spatial axes along which two points of a block may share an element. The
/// init of one such point must not be moved ahead of the updates of another.
Exprs aliasing_bindings(const Block& block) {
  const Loops axes =
      transformed(block.axes, [](const AxisRef& a) { return Loop{a->var, a->extent}; });
  const Stmt code = wrap(axes, sequence({block.init, block.body}));
  arith::Facts facts;
  Exprs bindings;
  for (const BufferRef& buffer : arith::outputs_of(code)) {
    const Vars independent =
        arith::separating_loops(arith::accesses_in(code, buffer), vars_of(axes), facts);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (block.axes[i]->role != AxisKind::kReduce && !has(independent, axes[i].var) &&
          !is_int(axes[i].extent, 1))
        bindings.push_back(block.bindings[i]);
    }
  }
  return bindings;
}

/// Hoists each block's init until it stands before the loops of its reduction. An init that cannot
/// be hoisted that far is guarded to run in the first iteration of the remaining loops.
class BlockRemover final : public Rewriter {
 public:
  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    if (const auto* block = s.as<Block>()) return lower_block(*block);
    if (const auto* step = s.as<Combine>())
      return reduces_across_lanes(*step) || is_on_threads() ? s : as_stores(*step);
    if (const auto* loop = s.as<For>()) return lower_loop(*loop);
    if (const auto* branch = s.as<If>()) {
      const Stmt then_case = lower_under_guard(branch->condition, branch->then_case);
      Stmt else_case;
      if (branch->else_case)
        else_case = lower_under_guard(logical_not(branch->condition), branch->else_case);
      return if_then(branch->condition, then_case, else_case);
    }
    if (const auto* steps = s.as<Seq>()) {
      return sequence(transformed(steps->seq, [&](const Stmt& part) {
        return lower_and_hoist(part, [&](const Init& init) {
          return std::ranges::none_of(steps->seq, [&](const Stmt& other) {
            return &other != &part && conflict(init.code, other);
          });
        });
      }));
    }
    const std::vector<NodeRef> defined = definitions(*s);
    return downcast<StmtNode>(map_children(s, [&](const NodeRef& child) -> NodeRef {
      if (!child.as<StmtNode>()) return child;
      return lower_and_hoist(downcast<StmtNode>(child), [&](const Init& init) {
        return !s.as<While>() && std::ranges::none_of(defined, [&](const NodeRef& item) {
          return uses(init.code, item);
        });
      });
    }));
  }

 private:
  /// An init statement that is being hoisted.
  struct Init {
    Stmt code;
    Loops reduction;  // The reduction loops that it is still inside.
    /// Whether it is hoisted out of spatial loops too, inside copies of them. If not, it stops at
    /// the first of them, which saves a pass over memory.
    bool copies_loops = false;
    Exprs aliasing = {};  // No loop that these bindings use may be copied.

    Stmt on_first_step() const {
      return if_then(
          all_of(transformed(reduction, [](const Loop& step) { return eq(step.var, 0); })), code);
    }
  };

  /// `s` without blocks. The inits that `can_hoist` accepts, and may edit, stay pending for the
  /// enclosing statement. The others are placed in front of `s`.
  Stmt lower_and_hoist(const Stmt& s, FunctionRef<bool(Init&)> can_hoist) {
    std::vector<Init> outer = std::exchange(pending_inits_, {});
    const Stmt body = stmt(s);
    Stmts staying;
    for (Init& init : pending_inits_) {
      if (can_hoist(init)) {
        outer.push_back(std::move(init));
      } else {
        staying.push_back(init.on_first_step());
      }
    }
    pending_inits_ = std::move(outer);
    staying.push_back(body);
    return sequence(staying);
  }

  Stmt lower_under_guard(const Expr& condition, const Stmt& s) {
    return lower_and_hoist(s, [&](Init& init) {
      if (condition->is_volatile || uses_any(condition, init.reduction)) return false;
      init.code = if_then(condition, init.code);
      return true;
    });
  }

  bool is_on_threads() const {
    return std::ranges::count(loops_, LoopKind::kThread, &Loop::mode) > 0;
  }

  bool reduces_across_lanes(const Combine& step) const {
    return simple_operator(*step.reducer) && std::ranges::any_of(loops_, [&](const Loop& loop) {
             const auto varies = [&](const Expr& index) { return uses(index, loop.var); };
             return loop.mode == LoopKind::kVectorized &&
                    std::ranges::none_of(step.indices, varies);
           });
  }

  /// Whether the block only adds up partial results that another has left in registers.
  static bool drains_registers(const Block& block) {
    const auto is_local = [](const BufferRef& buffer) { return buffer->scope == "local"; };
    const auto* step = block.body.as<Combine>();
    return step && !is_local(step->buffers[0]) && step->values[0].as<Load>() &&
           is_local(step->values[0].as<Load>()->buffer);
  }

  /// Whether some other loop is nested inside one of the reduction's loops.
  bool is_interleaved(const Loops& reduction) const {
    return reduction.size() < loops_.size() &&
           vars_of(reduction) != vars_of({loops_.end() - std::ssize(reduction), loops_.end()});
  }

  Stmt lower_block(const Block& block) {
    const Substitution bindings = bindings_of(block);
    const Stmt body = lower_under_guard(block.predicate, substitute(block.body, bindings));
    if (!block.init) return if_then(block.predicate, body);

    const Stmt code =
        lower_and_hoist(substitute(block.init, bindings), [](const Init&) { return false; });
    Init init{code, reduction_loops_of(block, loops_), !drains_registers(block)};
    const bool may_be_empty = std::ranges::any_of(
        init.reduction, [](const Loop& loop) { return arith::Facts().bounds(loop.extent).lo < 1; });
    init.copies_loops |= may_be_empty;
    if (init.copies_loops && !(may_be_empty && block.body.as<Combine>()) &&
        is_interleaved(init.reduction))
      init.aliasing = aliasing_bindings(block);
    const auto reduces = [&](const Expr& e) { return uses_any(e, init.reduction); };
    if (init.reduction.empty() || std::ranges::any_of(spatial_bindings(block), reduces) ||
        uses_any(code, init.reduction) || !is_int(starts_at(block, init.reduction), 1)) {
      return if_then(block.predicate, sequence({if_then(starts_at(block, {}), code), body}));
    }
    init.code = if_then(all_of(guards_outside(block, init.reduction)), code);
    pending_inits_.push_back(std::move(init));
    return if_then(block.predicate, body);
  }

  Stmt lower_loop(const For& loop) {
    loops_.push_back(Loop::of(loop));
    const Stmt body = lower_and_hoist(loop.body, [&](Init& init) {
      if (std::erase_if(init.reduction, [&](const Loop& step) { return step.var == loop.var; }) > 0)
        return true;
      if (!init.copies_loops || loop.extent->is_volatile || uses_any(loop.extent, init.reduction))
        return false;
      const auto depends_on_loop = [&](const Expr& binding) { return uses(binding, loop.var); };
      if (!uses(init.code, loop.var)) return is_int(loop.extent, 1);
      if (!is_int(loop.extent, 1) && std::ranges::any_of(init.aliasing, depends_on_loop))
        return false;
      init.code = make<For>(loop.var, loop.extent, loop.mode, init.code,
                            loop.mode == LoopKind::kThread ? loop.attributes : Attributes{});
      return true;
    });
    loops_.pop_back();
    Stmts arrived;
    // If an init writes what the extent reads, it stops here, and the extent is evaluated first.
    VarRef count;
    std::erase_if(pending_inits_, [&](const Init& init) {
      const bool changes_extent = loop.extent->is_volatile && conflict(init.code, loop.extent);
      if (changes_extent) count = make_var("count", loop.extent->dtype);
      if (!changes_extent && !init.reduction.empty()) return false;
      arrived.push_back(init.on_first_step());
      return true;
    });
    const Expr extent = count ? Expr(count) : loop.extent;
    arrived.emplace_back(make<For>(loop.var, extent, loop.mode, body, loop.attributes));
    return count ? Stmt(make<Bind>(count, loop.extent, sequence(arrived))) : sequence(arrived);
  }

  Loops loops_;
  std::vector<Init> pending_inits_;
};

}  // namespace

Stmt remove_blocks(const Stmt& body) { return BlockRemover().stmt(body); }

}  // namespace tenloom::lower
