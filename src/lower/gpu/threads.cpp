// Turns the loops that are bound to threads into the code of one thread (`unify_threads`).
#include <algorithm>

#include "arith/simplify.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "lower/gpu/kernel.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

class Unifier {
 public:
  Unifier(GpuKernel& kernel, const Gpu& gpu) : kernel_(kernel), gpu_(gpu) {}

  void run(const Stmt& root) {
    const Stmt body = visit_and_flush(root);
    kernel_.body = allocate(partials_, sequence({sequence(partial_inits_), body}));
    const bool has_barrier = has_collective(root);
    for (const BufferRef& buffer : buffers_written(root)) {
      if (allocations_.contains(buffer)) continue;
      const auto& sites = access_sites_[buffer];
      if (has_barrier || sites.size() > 1 || sites.contains(nullptr))
        kernel_.shared_globals.insert(buffer);
    }
  }

 private:
  /// An enclosing loop whose iterations are distributed over a thread axis.
  struct Binding {
    size_t axis;
    VarRef var;
    bool is_exact;      // Whether each thread has exactly one iteration.
    size_t conditions;  // How many of `conditions_` are outside the loop's body.
    bool is_repeated;   // Whether a serial loop encloses it.
  };

  /// Where a buffer of the kernel is allocated.
  struct Allocation {
    bool is_private;
    size_t bindings;  // How many of `bindings_` enclose the allocation.
  };

  /// A cross-thread reduction whose `all_reduce` has not been placed yet. Each thread accumulates
  /// into partials of its own, and the exchange is hoisted out of the reduction's loops.
  struct Exchange {
    Ref<const Combine> step;
    Buffers partials;
    std::vector<size_t> axes;  // The thread axes that it reduces along.
    Vars reduced;              // The variables of the loops that are bound to those axes.
    Exprs guards;              // The conditions under which the total is combined into the result.
  };

  /// Rewrites `s`. Each exchange that arises in it stays pending if `may_hoist` allows that, and is
  /// otherwise placed right after `s`.
  Stmt visit_and_hoist(const Stmt& s, FunctionRef<bool(Exchange&)> may_hoist) {
    std::vector<Exchange> outer = std::exchange(pending_, {});
    Stmts parts{stmt(s)};
    for (Exchange& exchange : pending_) {
      if (may_hoist(exchange)) {
        outer.push_back(std::move(exchange));
        continue;
      }
      parts.push_back(all_reduce(
          kernel_, exchange.axes, exchange.partials, exchange.step->reducer, gpu_,
          [&](const Exprs& totals) {
            return if_then(all_of(exchange.guards),
                           with(*exchange.step, [&](Combine& step) { step.values = totals; }));
          }));
    }
    pending_ = std::move(outer);
    return sequence(parts);
  }

  /// Rewrites `s`, and places all of its exchanges right after it.
  Stmt visit_and_flush(const Stmt& s) {
    return visit_and_hoist(s, [](Exchange&) { return false; });
  }

  /// Rewrites `s`, which is the scope of `var`. An exchange can leave that scope unless the
  /// subscripts of its result use `var`.
  Stmt visit_scope_of(const VarRef& var, const Stmt& s) {
    return visit_and_hoist(s, [&](Exchange& exchange) {
      if (std::ranges::any_of(exchange.step->indices, [&](const Expr& i) { return uses(i, var); }))
        return false;
      std::erase_if(exchange.guards, [&](const Expr& guard) { return uses(guard, var); });
      return true;
    });
  }

  Stmt stmt(const Stmt& s) {
    if (const auto* loop = s.as<For>()) return visit_loop(*loop);
    if (const auto* branch = s.as<If>()) return visit_branch(*branch);
    if (const auto* scope = s.as<Allocate>()) return visit_allocation(*scope);
    if (const auto* local = s.as<Bind>()) {
      if (!local->value->is_volatile)
        return stmt(substitute(local->body, {{local->var, local->value}}));
      note_accesses(local->value);
      definitions_[local->var] = local->value;
      return make<Bind>(local->var, local->value, visit_scope_of(local->var, local->body));
    }
    if (const auto* loop = s.as<While>()) {
      return make<While>(loop->condition, under_condition(loop->condition, [&] {
                           return in_serial_loop([&] { return visit_and_flush(loop->body); });
                         }));
    }
    if (const auto* steps = s.as<Seq>()) {
      // An exchange cannot leave a sequence in which another statement uses its result.
      return sequence(transformed(steps->seq, [&](const Stmt& part) {
        return visit_and_hoist(part, [&](const Exchange& exchange) {
          return std::ranges::none_of(steps->seq, [&](const Stmt& other) {
            return &other != &part && uses(other, exchange.step->buffers[0]);
          });
        });
      }));
    }
    if (s.as<Return>())
      fail(ErrorKind::kSchedule, "a GPU's thread cannot return from the function");
    return is_barrier(s) ? s : visit_leaf(s);
  }

  Stmt under_condition(const Expr& condition, FunctionRef<Stmt()> body) {
    note_accesses(condition);
    conditions_.push_back(condition);
    Stmt result = body();
    conditions_.pop_back();
    return result;
  }

  Stmt in_serial_loop(FunctionRef<Stmt()> body) {
    ++serial_depth_;
    Stmt result = body();
    --serial_depth_;
    return result;
  }

  Stmt visit_branch(const If& branch) {
    const Expr& condition = branch.condition;
    if (condition->is_volatile) {
      const VarRef holds = make_var("holds", kBool);
      return stmt(make<Bind>(holds, condition, if_then(holds, branch.then_case, branch.else_case)));
    }
    const auto side = [&](const Expr& holds, const Stmt& s) {
      return s ? under_condition(holds, [&] { return stmt(s); }) : nullptr;
    };
    const Stmt then_case = side(condition, branch.then_case);
    const Stmt else_case = side(logical_not(condition), branch.else_case);
    if (!has_collective(sequence({then_case, else_case})))
      return if_then(condition, then_case, else_case);
    return guarded(condition, then_case, else_case);
  }

  Stmt visit_loop(const For& loop) {
    const auto axis = axis_of(loop, "threadIdx");
    const Expr is_inside = lt(loop.var, loop.extent);
    if (!axis || !can_distribute(loop, *axis)) {
      const bool is_unrolled =
          loop.mode == LoopKind::kUnrolled || loop.mode == LoopKind::kVectorized;
      const auto body = [&] { return visit_scope_of(loop.var, loop.body); };
      return make<For>(loop.var, loop.extent, is_unrolled ? LoopKind::kUnrolled : LoopKind::kSerial,
                       under_condition(is_inside, [&] {
                         return is_int(loop.extent, 1) ? body() : in_serial_loop(body);
                       }));
    }
    // If the extent is not the number of threads, they stride over the loop.
    const Loop& thread = kernel_.threads[*axis];
    const Loop step{copy_var(loop.var, "_step"),
                    arith::simplify(ceil_div(loop.extent, thread.extent))};
    const bool is_exact = same(loop.extent, thread.extent);
    const Stmt body = under_condition(is_inside, [&] {
      bindings_.push_back({*axis, loop.var, is_exact, conditions_.size(), serial_depth_ > 0});
      Stmt inner = visit_scope_of(loop.var, loop.body);
      bindings_.pop_back();
      return inner;
    });
    if (is_exact) return substitute(body, {{loop.var, thread.var}});
    return wrap({step}, substitute(guarded(is_inside, body),
                                   {{loop.var, step.var * thread.extent + thread.var}}));
  }

  /// The innermost enclosing loop that is bound to the axis, or null.
  const Binding* binding_of(size_t axis) const {
    const auto found =
        std::ranges::find(bindings_.rbegin(), bindings_.rend(), axis, &Binding::axis);
    return found == bindings_.rend() ? nullptr : &*found;
  }

  bool is_private(const BufferRef& buffer) const {
    return allocations_.contains(buffer) && allocations_.at(buffer).is_private;
  }

  /// Whether the value of `code` may depend on `var`. Any private buffer is assumed to.
  bool depends(const NodeRef& code, const VarRef& var) const {
    return std::ranges::any_of(free_items(code), [&](const NodeRef& item) {
      if (item.as<Buffer>()) return is_private(item.as<Buffer>());
      return item == var || (definitions_.contains(item) && depends(definitions_.at(item), var));
    });
  }

  /// Whether the loop's iterations can be distributed over the axis. An axis that is bound already
  /// may be bound again only for a cooperative fetch: a loop that writes only shared memory, and is
  /// the same in all iterations of the outer loop.
  bool can_distribute(const For& loop, size_t axis) const {
    const Binding* outer = binding_of(axis);
    if (!outer) return true;
    const auto is_shared_or_read_only = [&](const NodeRef& item) {
      return !item.as<Buffer>() || is_shared_scope(item.as<Buffer>()->scope) ||
             !has(buffers_written(&loop), item);
    };
    return outer->is_exact && is_uniform(&loop, *outer) &&
           std::ranges::all_of(free_items(&loop), is_shared_or_read_only);
  }

  /// Whether every iteration of the bound loop reaches `code`, and does the same there.
  bool is_uniform(const NodeRef& code, const Binding& binding) const {
    const auto varies = [&](const NodeRef& part) { return depends(part, binding.var); };
    return !varies(code) &&
           std::none_of(conditions_.begin() + static_cast<ptrdiff_t>(binding.conditions),
                        conditions_.end(), varies);
  }

  /// Whether all the loop's threads store to the same elements of a local buffer, which makes sense
  /// only if each has its own.
  static bool is_register(const BufferRef& buffer, const For& loop) {
    bool has_uniform_subscripts = buffer->scope == kPrivate && !is_int(loop.extent, 1);
    Vars varying{loop.var};
    for_each<Bind>(loop.body, [&](const Bind& local) { varying.push_back(local.var); });
    for_each<Combine>(loop.body, [&](const Combine& step) {
      has_uniform_subscripts &= !has(step.buffers, buffer);
    });
    for_each<Store>(loop.body, [&](const Store& write) {
      for (const Expr& i : write.buffer == buffer ? write.indices : Exprs{}) {
        has_uniform_subscripts &=
            !i->is_volatile &&
            std::ranges::none_of(varying, [&](const VarRef& var) { return uses(i, var); });
      }
    });
    return has_uniform_subscripts;
  }

  Stmt visit_allocation(const Allocate& scope) {
    BufferSet distributed;
    BufferSet per_thread;
    for_each<For>(scope.body, [&](const For& loop) {
      const auto axis = axis_of(loop, "threadIdx");
      if (!axis || binding_of(*axis)) return;
      for (const BufferRef& buffer : buffers_written(loop.body))
        (is_register(buffer, loop) ? per_thread : distributed).insert(buffer);
    });
    std::erase_if(distributed,
                  [&](const BufferRef& buffer) { return per_thread.contains(buffer); });
    for (const BufferRef& buffer : scope.buffers)
      allocations_[buffer] = {!is_shared_scope(buffer->scope) && !distributed.contains(buffer),
                              bindings_.size()};
    Stmt body = visit_and_hoist(scope.body, [&](const Exchange& exchange) {
      return !has(scope.buffers, exchange.step->buffers[0]);
    });
    Buffers buffers = scope.buffers;
    for (BufferRef& buffer : buffers) {
      std::string_view kind = kPrivate;
      if (!is_private(buffer)) kind = is_shared_scope(buffer->scope) ? kShared : kDistributed;
      // A distributed buffer gets a copy for each thread of the axes that are bound outside it.
      Loops owners;
      for (size_t axis = 0; kind == kDistributed && axis < kernel_.threads.size(); ++axis) {
        if (binding_of(axis)) owners.push_back(kernel_.threads[axis]);
      }
      const BufferRef placed = with(*buffer, [&](Buffer& b) { b.scope = kind; });
      body = substitute(body, {{std::exchange(buffer, placed), placed}});
      if (!owners.empty()) body = with_copy_for_each(owners, buffer, body);
    }
    return make<Allocate>(buffers, body);
  }

  /// Decides which threads run a statement that has no body. Along each axis that is all of them,
  /// or only the first, or all of them as a cross-thread reduction.
  Stmt visit_leaf(const Stmt& s) {
    note_accesses(s);
    const Ref<const Combine> step = s.as<Combine>();
    const auto* write = s.as<Store>();
    const Buffers targets = buffers_written(s);
    if (!targets.empty() &&
        std::ranges::all_of(targets, [&](const BufferRef& b) { return is_private(b); }))
      return s;
    Exprs indices;
    if (step) indices = step->indices;
    if (write) indices = write->indices;
    // Whether all iterations of a loop read and modify the same element.
    const auto updates_one_element = [&](const VarRef& var) {
      return (step || (write && uses(write->value, write->buffer))) &&
             std::ranges::none_of(indices, [&](const Expr& i) { return depends(i, var); });
    };
    // Such an update is a race, unless a condition on the loop may select just one iteration.
    const auto require_one_iteration = [&](const VarRef& var) {
      if (std::ranges::any_of(
              conditions_, [&](const Expr& c) { return depends(c, var) && !is_range_of(c, var); }))
        return;
      fail(ErrorKind::kSchedule, "the iterations of bound loop '", var->name,
           "' all update one element of '", targets[0]->name,
           "': only a reduction block can, and only across threadIdx");
    };
    for (const Loop& block : kernel_.blocks) {
      if (!is_int(block.extent, 1) && updates_one_element(block.var) &&
          !allocations_.contains(targets[0]))
        require_one_iteration(block.var);
    }
    Exchange exchange{step, {}, {}, {}, {}};
    for (size_t axis = 0; axis < kernel_.threads.size(); ++axis) {
      const Loop& thread = kernel_.threads[axis];
      const Binding* binding = binding_of(axis);
      const auto allocation = targets.empty() ? allocations_.end() : allocations_.find(targets[0]);
      const bool is_allocated_inside =
          binding && allocation != allocations_.end() &&
          std::cmp_greater(allocation->second.bindings, binding - bindings_.data());
      if (is_int(thread.extent, 1) || (is_allocated_inside && !is_shared_scope(targets[0]->scope)))
        continue;
      const bool is_uniform_store =
          binding && write && !uses(write->value, write->buffer) && is_uniform(s, *binding);
      if (binding && !is_uniform_store && !updates_one_element(binding->var)) continue;
      if (!binding || is_uniform_store || is_allocated_inside) {
        exchange.guards.push_back(eq(thread.var, 0));
      } else if (step &&
                 std::ranges::none_of(indices, [](const Expr& i) { return i->is_volatile; })) {
        exchange.axes.push_back(axis);
        exchange.reduced.push_back(binding->var);
      } else {
        require_one_iteration(binding->var);
      }
    }
    return exchange.axes.empty() ? if_then(all_of(exchange.guards), s)
                                 : partial_step(std::move(exchange));
  }

  /// Whether the condition is `var < n` for an `n` other than 1, as the range of its loop is.
  static bool is_range_of(const Expr& condition, const VarRef& var) {
    const Binary* less = as_binary(condition, BinaryOp::kLt);
    return less && less->a == var && !is_int(less->b, 1);
  }

  /// Returns the step that accumulates into the thread's partials, and makes the exchange pending.
  Stmt partial_step(Exchange exchange) {
    const Combine& step = *exchange.step;
    const Exprs first{index_constant(0)};
    for (size_t i = 0; i < step.buffers.size(); ++i) {
      const BufferRef& total = step.buffers[i];
      exchange.partials.push_back(make<Buffer>(total->name + "_partial", total->dtype,
                                               Exprs{index_constant(1)}, std::string(kPrivate)));
      partials_.push_back(exchange.partials.back());
      partial_inits_.push_back(store(partials_.back(), first, neutral_values(*step.reducer)[i]));
      access_sites_[total].insert(nullptr);
    }
    for (const Expr& condition : conjuncts(all_of(conditions_))) {
      if (!condition->is_volatile && std::ranges::none_of(exchange.reduced, [&](const VarRef& v) {
            return depends(condition, v);
          }))
        exchange.guards.push_back(condition);
    }
    for (size_t d = 0; d < step.indices.size(); ++d)
      exchange.guards.push_back(le(0, step.indices[d]) &
                                lt(step.indices[d], step.buffers[0]->shape[d]));
    const Stmt own = make<Combine>(exchange.partials, first, step.reducer, step.values);
    pending_.push_back(std::move(exchange));
    return own;
  }

  /// Records where `code` accesses each buffer. Threads do not communicate through a buffer that is
  /// accessed in only one nest of bound loops, if that nest covers all axes and runs just once.
  void note_accesses(const NodeRef& code) {
    bool is_in_full_nest = bindings_.empty() || !bindings_.back().is_repeated;
    for (size_t axis = 0; axis < kernel_.threads.size(); ++axis)
      is_in_full_nest &= binding_of(axis) || is_int(kernel_.threads[axis].extent, 1);
    for_each<Buffer>(code, [&](const Buffer& buffer) {
      access_sites_[&buffer].insert(is_in_full_nest && !bindings_.empty() ? bindings_.back().var
                                                                          : nullptr);
    });
  }

  GpuKernel& kernel_;
  const Gpu& gpu_;
  std::vector<Binding> bindings_;
  Exprs conditions_;  // The enclosing conditions, and the ranges of the enclosing loops.
  int serial_depth_ = 0;
  std::unordered_map<NodeRef, Expr> definitions_;  // The variables whose values read memory.
  std::unordered_map<BufferRef, Allocation> allocations_;
  /// The innermost bound loop of each access to each buffer. Null stands for an access that is not
  /// in a nest such as `note_accesses` describes.
  std::unordered_map<BufferRef, std::unordered_set<VarRef>> access_sites_;
  std::vector<Exchange> pending_;
  Buffers partials_;
  Stmts partial_inits_;
};

}  // namespace

void unify_threads(GpuKernel& kernel, const Gpu& gpu) {
  Unifier(kernel, gpu).run(std::exchange(kernel.body, nullptr));
}

}  // namespace tenloom::lower
