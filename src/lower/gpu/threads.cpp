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
    const Stmt body = closed(root);
    kernel_.body = allocate(partials_, sequence({sequence(starts_), body}));
    const bool has_barrier = needs_all(root);
    for (const BufferRef& buffer : buffers_written(root)) {
      if (!homes_.contains(buffer) &&
          (has_barrier || places_[buffer].size() > 1 || places_[buffer].contains(nullptr)))
        kernel_.messages.insert(buffer);
    }
  }

 private:
  /// A loop whose iterations the threads share.
  struct Binding {
    size_t axis;
    VarRef var;
    bool is_exact;      // Each thread has just one iteration.
    size_t conditions;  // How many there are outside it.
    bool is_repeated;   // A serial loop is outside it.
  };

  struct Home {
    bool is_private;
    size_t bindings;  // How many there are outside its allocation.
  };

  /// A reduction across threads. Each thread adds to partials of its own, and the exchange travels
  /// out of the loops that the reduction has.
  struct Exchange {
    Ref<const Combine> step;
    Buffers partials;
    std::vector<size_t> axes;
    Vars reduced;
    Exprs guards;
  };

  /// `s`, followed by those of its exchanges that `passes` refuses.
  Stmt through(const Stmt& s, FunctionRef<bool(Exchange&)> passes) {
    std::vector<Exchange> outer = std::exchange(travelling_, {});
    Stmts parts{stmt(s)};
    for (Exchange& exchange : travelling_) {
      if (passes(exchange)) {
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
    travelling_ = std::move(outer);
    return sequence(parts);
  }

  Stmt closed(const Stmt& s) {
    return through(s, [](Exchange&) { return false; });
  }

  /// For the scope of a variable.
  Stmt within(const VarRef& var, const Stmt& s) {
    return through(s, [&](Exchange& exchange) {
      if (std::ranges::any_of(exchange.step->indices, [&](const Expr& i) { return uses(i, var); }))
        return false;
      std::erase_if(exchange.guards, [&](const Expr& guard) { return uses(guard, var); });
      return true;
    });
  }

  Stmt stmt(const Stmt& s) {
    if (const auto* loop = s.as<For>()) return pass_loop(*loop);
    if (const auto* branch = s.as<If>()) return pass_branch(*branch);
    if (const auto* scope = s.as<Allocate>()) return pass_allocation(*scope);
    if (const auto* local = s.as<Bind>()) {
      if (!local->value->is_volatile)
        return stmt(substitute(local->body, {{local->var, local->value}}));
      note_accesses(local->value);
      definitions_[local->var] = local->value;
      return make<Bind>(local->var, local->value, within(local->var, local->body));
    }
    if (const auto* loop = s.as<While>()) {
      return make<While>(loop->condition, under(loop->condition, [&] {
                           return repeated([&] { return closed(loop->body); });
                         }));
    }
    if (const auto* steps = s.as<Seq>()) {
      return sequence(transformed(steps->seq, [&](const Stmt& part) {
        return through(part, [&](const Exchange& exchange) {
          return std::ranges::none_of(steps->seq, [&](const Stmt& other) {
            return &other != &part && uses(other, exchange.step->buffers[0]);
          });
        });
      }));
    }
    if (s.as<Return>())
      fail(ErrorKind::kSchedule, "a GPU's thread cannot return from the function");
    return is_barrier(s) ? s : leaf(s);
  }

  Stmt under(const Expr& condition, FunctionRef<Stmt()> body) {
    note_accesses(condition);
    conditions_.push_back(condition);
    Stmt result = body();
    conditions_.pop_back();
    return result;
  }

  Stmt repeated(FunctionRef<Stmt()> body) {
    ++serial_depth_;
    Stmt result = body();
    --serial_depth_;
    return result;
  }

  Stmt pass_branch(const If& branch) {
    const Expr& condition = branch.condition;
    if (condition->is_volatile) {
      const VarRef holds = make_var("holds", kBool);
      return stmt(make<Bind>(holds, condition, if_then(holds, branch.then_case, branch.else_case)));
    }
    const auto side = [&](const Expr& holds, const Stmt& s) {
      return s ? under(holds, [&] { return stmt(s); }) : nullptr;
    };
    const Stmt then_case = side(condition, branch.then_case);
    const Stmt else_case = side(logical_not(condition), branch.else_case);
    if (!needs_all(sequence({then_case, else_case})))
      return if_then(condition, then_case, else_case);
    return sequence({guarded(condition, then_case),
                     else_case ? guarded(logical_not(condition), else_case) : nullptr});
  }

  Stmt pass_loop(const For& loop) {
    const auto axis = axis_of(loop, "threadIdx");
    const Expr is_inside = lt(loop.var, loop.extent);
    if (!axis || !can_share(loop, *axis)) {
      const bool is_unrolled =
          loop.mode == LoopKind::kUnrolled || loop.mode == LoopKind::kVectorized;
      const auto body = [&] { return within(loop.var, loop.body); };
      return make<For>(
          loop.var, loop.extent, is_unrolled ? LoopKind::kUnrolled : LoopKind::kSerial,
          under(is_inside, [&] { return is_int(loop.extent, 1) ? body() : repeated(body); }));
    }
    const Loop& thread = kernel_.threads[*axis];
    const Loop step{copy_var(loop.var, "_step"),
                    arith::simplify(ceil_div(loop.extent, thread.extent))};
    const bool is_exact = same(loop.extent, thread.extent);
    const Stmt body = under(is_inside, [&] {
      bindings_.push_back({*axis, loop.var, is_exact, conditions_.size(), serial_depth_ > 0});
      Stmt inner = within(loop.var, loop.body);
      bindings_.pop_back();
      return inner;
    });
    if (is_exact) return substitute(body, {{loop.var, thread.var}});
    return wrap({step}, substitute(guarded(is_inside, body),
                                   {{loop.var, step.var * thread.extent + thread.var}}));
  }

  const Binding* binding_of(size_t axis) const {
    const auto found =
        std::ranges::find(bindings_.rbegin(), bindings_.rend(), axis, &Binding::axis);
    return found == bindings_.rend() ? nullptr : &*found;
  }

  bool is_private(const BufferRef& buffer) const {
    return homes_.contains(buffer) && homes_.at(buffer).is_private;
  }

  bool depends(const NodeRef& code, const VarRef& var) const {
    return std::ranges::any_of(free_items(code), [&](const NodeRef& item) {
      if (item.as<Buffer>()) return is_private(item.as<Buffer>());
      return item == var || (definitions_.contains(item) && depends(definitions_.at(item), var));
    });
  }

  /// A thread that is bound already may be bound again, to fill shared memory that is alike for
  /// all.
  bool can_share(const For& loop, size_t axis) const {
    const Binding* outer = binding_of(axis);
    if (!outer) return true;
    const auto is_of_block = [&](const NodeRef& item) {
      return !item.as<Buffer>() || is_shared_scope(item.as<Buffer>()->scope) ||
             !has(buffers_written(&loop), item);
    };
    return outer->is_exact && is_alike_for_all(&loop, *outer) &&
           std::ranges::all_of(free_items(&loop), is_of_block);
  }

  /// Whether every iteration of the bound loop comes to `code`, and does the same there.
  bool is_alike_for_all(const NodeRef& code, const Binding& binding) const {
    const auto varies = [&](const NodeRef& part) { return depends(part, binding.var); };
    return !varies(code) &&
           std::none_of(conditions_.begin() + static_cast<ptrdiff_t>(binding.conditions),
                        conditions_.end(), varies);
  }

  /// Whether all the loop's threads store to the same elements of a local buffer, which makes sense
  /// only if each has its own.
  static bool is_register(const BufferRef& buffer, const For& loop) {
    bool is_alike = buffer->scope == kPrivate && !is_int(loop.extent, 1);
    Vars varying{loop.var};
    for_each<Bind>(loop.body, [&](const Bind& local) { varying.push_back(local.var); });
    for_each<Combine>(loop.body,
                      [&](const Combine& step) { is_alike &= !has(step.buffers, buffer); });
    for_each<Store>(loop.body, [&](const Store& write) {
      for (const Expr& i : write.buffer == buffer ? write.indices : Exprs{}) {
        is_alike &= !i->is_volatile &&
                    std::ranges::none_of(varying, [&](const VarRef& var) { return uses(i, var); });
      }
    });
    return is_alike;
  }

  Stmt pass_allocation(const Allocate& scope) {
    BufferSet spread;
    BufferSet per_thread;
    for_each<For>(scope.body, [&](const For& loop) {
      const auto axis = axis_of(loop, "threadIdx");
      if (!axis || binding_of(*axis)) return;
      for (const BufferRef& buffer : buffers_written(loop.body))
        (is_register(buffer, loop) ? per_thread : spread).insert(buffer);
    });
    std::erase_if(spread, [&](const BufferRef& buffer) { return per_thread.contains(buffer); });
    for (const BufferRef& buffer : scope.buffers)
      homes_[buffer] = {!is_shared_scope(buffer->scope) && !spread.contains(buffer),
                        bindings_.size()};
    Stmt body = through(scope.body, [&](const Exchange& exchange) {
      return !has(scope.buffers, exchange.step->buffers[0]);
    });
    Buffers buffers = scope.buffers;
    for (BufferRef& buffer : buffers) {
      const std::string_view kind = is_private(buffer)               ? kPrivate
                                    : is_shared_scope(buffer->scope) ? kShared
                                                                     : kSpread;
      // The threads that are bound outside it each have their own.
      Loops owners;
      for (size_t axis = 0; kind == kSpread && axis < kernel_.threads.size(); ++axis) {
        if (binding_of(axis)) owners.push_back(kernel_.threads[axis]);
      }
      const BufferRef placed = with(*buffer, [&](Buffer& b) { b.scope = kind; });
      body = substitute(body, {{std::exchange(buffer, placed), placed}});
      if (!owners.empty()) body = with_copy_for_each(owners, buffer, body);
    }
    return make<Allocate>(buffers, body);
  }

  Stmt leaf(const Stmt& s) {
    note_accesses(s);
    const Ref<const Combine> step = s.as<Combine>();
    const auto* write = s.as<Store>();
    const Buffers targets = buffers_written(s);
    if (!targets.empty() &&
        std::ranges::all_of(targets, [&](const BufferRef& b) { return is_private(b); }))
      return s;
    const Exprs indices = step ? step->indices : write ? write->indices : Exprs{};
    const auto is_blind_to = [&](const VarRef& var) {
      return (step || (write && uses(write->value, write->buffer))) &&
             std::ranges::none_of(indices, [&](const Expr& i) { return depends(i, var); });
    };
    const auto require_one_runs = [&](const VarRef& var) {
      if (std::ranges::any_of(
              conditions_, [&](const Expr& c) { return depends(c, var) && !is_range_of(c, var); }))
        return;
      fail(ErrorKind::kSchedule, "the iterations of bound loop '", var->name,
           "' all update one element of '", targets[0]->name,
           "': only a reduction block can, and only across threadIdx");
    };
    for (const Loop& block : kernel_.blocks) {
      if (!is_int(block.extent, 1) && is_blind_to(block.var) && !homes_.contains(targets[0]))
        require_one_runs(block.var);
    }
    Exchange exchange{step, {}, {}, {}, {}};
    for (size_t axis = 0; axis < kernel_.threads.size(); ++axis) {
      const Loop& thread = kernel_.threads[axis];
      const Binding* binding = binding_of(axis);
      const auto home = targets.empty() ? homes_.end() : homes_.find(targets[0]);
      const bool is_inside = binding && home != homes_.end() &&
                             std::cmp_greater(home->second.bindings, binding - bindings_.data());
      if (is_int(thread.extent, 1) || (is_inside && !is_shared_scope(targets[0]->scope))) continue;
      const bool is_alike =
          binding && write && !uses(write->value, write->buffer) && is_alike_for_all(s, *binding);
      if (binding && !is_alike && !is_blind_to(binding->var)) continue;
      if (!binding || is_alike || is_inside) {
        exchange.guards.push_back(eq(thread.var, 0));
      } else if (step &&
                 std::ranges::none_of(indices, [](const Expr& i) { return i->is_volatile; })) {
        exchange.axes.push_back(axis);
        exchange.reduced.push_back(binding->var);
      } else {
        require_one_runs(binding->var);
      }
    }
    return exchange.axes.empty() ? if_then(all_of(exchange.guards), s)
                                 : partial_step(std::move(exchange));
  }

  static bool is_range_of(const Expr& condition, const VarRef& var) {
    const Binary* less = as_binary(condition, BinaryOp::kLt);
    return less && less->a == var && !is_int(less->b, 1);
  }

  Stmt partial_step(Exchange exchange) {
    const Combine& step = *exchange.step;
    const Exprs first{index_constant(0)};
    for (size_t i = 0; i < step.buffers.size(); ++i) {
      const BufferRef& total = step.buffers[i];
      exchange.partials.push_back(make<Buffer>(total->name + "_partial", total->dtype,
                                               Exprs{index_constant(1)}, std::string(kPrivate)));
      partials_.push_back(exchange.partials.back());
      starts_.push_back(store(partials_.back(), first, neutral_values(*step.reducer)[i]));
      places_[total].insert(nullptr);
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
    travelling_.push_back(std::move(exchange));
    return own;
  }

  /// Threads do not meet in a buffer that only one nest of their loops touches, just once.
  void note_accesses(const NodeRef& code) {
    bool is_own = bindings_.empty() || !bindings_.back().is_repeated;
    for (size_t axis = 0; axis < kernel_.threads.size(); ++axis)
      is_own &= binding_of(axis) || is_int(kernel_.threads[axis].extent, 1);
    for_each<Buffer>(code, [&](const Buffer& buffer) {
      places_[&buffer].insert(is_own && !bindings_.empty() ? bindings_.back().var : nullptr);
    });
  }

  GpuKernel& kernel_;
  const Gpu& gpu_;
  std::vector<Binding> bindings_;
  Exprs conditions_;  // With the ranges of loops.
  int serial_depth_ = 0;
  std::unordered_map<NodeRef, Expr> definitions_;
  std::unordered_map<BufferRef, Home> homes_;
  std::unordered_map<BufferRef, std::unordered_set<VarRef>> places_;
  std::vector<Exchange> travelling_;
  Buffers partials_;
  Stmts starts_;
};

}  // namespace

void unify_threads(GpuKernel& kernel, const Gpu& gpu) {
  Unifier(kernel, gpu).run(std::exchange(kernel.body, nullptr));
}

}  // namespace tenloom::lower
