// Moves conditions out of the loops that they do not depend on, and turns an upper limit on a
// serial loop's variable into its extent.
//
//     for j in 8:                          if i < m:
//       if i < m and k + j < n: S     ->     for j in min(8, n - k): S
#include <algorithm>

#include "arith/polynomial.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace tenloom::lower {

using namespace ir;

namespace {

/// A statement that runs only where all its guards hold. None of them reads memory.
struct Guarded {
  Exprs guards;
  Stmt body;

  /// Takes out the guards that `is_kept` accepts, and puts them around the body.
  void keep_inside(FunctionRef<bool(const Expr&)> is_kept) {
    const auto kept =
        std::ranges::stable_partition(guards, [&](const Expr& g) { return !is_kept(g); });
    body = if_then(all_of({kept.begin(), kept.end()}), body);
    guards.erase(kept.begin(), kept.end());
  }

  bool is_under(const Expr& guard) const {
    return std::ranges::any_of(guards, [&](const Expr& own) { return same(own, guard); });
  }
};

Guarded hoist(const Stmt& s);

/// Returns the guards that all the parts have, and puts each part's other guards around its body.
/// Prefetches have no say, since skipping one is harmless.
Exprs common_guards(std::vector<Guarded>& parts) {
  const auto first = std::ranges::find_if_not(parts, is_prefetch, &Guarded::body);
  Guarded common{first == parts.end() ? Exprs{} : first->guards, nullptr};
  for (const Guarded& part : parts) {
    if (is_prefetch(part.body)) continue;
    std::erase_if(common.guards, [&](const Expr& guard) { return !part.is_under(guard); });
  }
  for (Guarded& part : parts) part.keep_inside([&](const Expr& g) { return !common.is_under(g); });
  return common.guards;
}

/// Turns the short-circuit `a and b` into `a & b`, whose sides can move separately. That is done
/// only where b compares indices and is safe to evaluate when a is false.
Expr without_short_circuit(const Expr& condition) {
  const Call* lazy = as_call(condition, Intrinsic::kIfThenElse);
  if (!lazy || !is_int(lazy->args[2], 0) || condition->is_volatile) return condition;
  const Expr& first = lazy->args[0];
  const Expr& second = lazy->args[1];
  const bool has_bounds_check = has_runtime_check(condition);
  if (has_bounds_check || !arith::slack_of(second)) return condition;
  bool divides = false;
  for_each<Binary>(second, [&](const Binary& e) {
    divides |= e.op >= BinaryOp::kDiv && e.op <= BinaryOp::kFloorMod && !is_constant(e.b);
  });
  return divides ? condition : without_short_circuit(first) & second;
}

Guarded hoist_from_branch(const If& branch) {
  if (branch.else_case) {
    std::vector<Guarded> sides{hoist(branch.then_case), hoist(branch.else_case)};
    Exprs guards = common_guards(sides);
    return {std::move(guards), if_then(branch.condition, sides[0].body, sides[1].body)};
  }
  Guarded inner = hoist(branch.then_case);
  for (const Expr& guard :
       conjuncts(all_of(transformed(conjuncts(branch.condition), without_short_circuit)))) {
    if (guard->is_volatile) {
      inner.body = if_then(guard, inner.body);
    } else if (!inner.is_under(guard)) {
      inner.guards.push_back(guard);
    }
  }
  return inner;
}

Guarded hoist_from_loop(const For& loop) {
  Guarded inner = hoist(loop.body);
  Expr extent = loop.extent;
  if (loop.mode == LoopKind::kSerial) {
    std::erase_if(inner.guards, [&](const Expr& guard) {
      const auto [step, rest] = arith::slack_along(guard, loop.var);
      if (step < 0) extent = min(extent, rest.to_expr() / -step + 1);
      return step < 0;
    });
  }
  // Nothing may come between parallel loops, which are to be collapsed.
  inner.keep_inside(
      [&](const Expr& guard) { return loop.mode == LoopKind::kParallel || uses(guard, loop.var); });
  return {inner.guards, make<For>(loop.var, extent, loop.mode, inner.body)};
}

Guarded hoist(const Stmt& s) {
  if (const auto* branch = s.as<If>()) return hoist_from_branch(*branch);
  if (const auto* loop = s.as<For>()) return hoist_from_loop(*loop);
  if (const auto* steps = s.as<Seq>()) {
    std::vector<Guarded> parts = transformed(steps->seq, hoist);
    Exprs guards = common_guards(parts);
    return {std::move(guards),
            sequence(transformed(parts, [](const Guarded& part) { return part.body; }))};
  }
  if (const auto* scope = s.as<Allocate>()) {
    const Guarded inner = hoist(scope->body);
    return {inner.guards, allocate(scope->buffers, inner.body)};
  }
  if (const auto* loop = s.as<While>())
    return {{}, make<While>(loop->condition, hoist_guards(loop->body))};
  const auto* binding = s.as<Bind>();
  if (!binding) return {{}, s};
  Guarded inner = hoist(binding->body);
  inner.keep_inside(
      [&](const Expr& guard) { return binding->value->has_effects || uses(guard, binding->var); });
  return {inner.guards, make<Bind>(binding->var, binding->value, inner.body)};
}

/// Collects the largest subexpressions of `index` that read memory and are always evaluated.
void collect_loaded_terms(const Expr& index, Exprs& found) {
  if (!index->is_volatile) return;
  if (const auto* op = index.as<Binary>()) {
    collect_loaded_terms(op->a, found);
    collect_loaded_terms(op->b, found);
  } else {
    found.push_back(index);
  }
}

/// Binds the loads in a loop's extent to variables before the loop. The guards that a split has put
/// inside it then read no memory, and can become extents. Null if there is nothing to bind.
Stmt with_extent_loaded_once(const For& loop) {
  Exprs data;
  if (loop.mode == LoopKind::kSerial && !loop.has_effects) collect_loaded_terms(loop.extent, data);
  if (data.empty()) return nullptr;
  const Buffers written = buffers_written(loop.body);
  const auto is_written = [&](const BufferRef& buffer) { return has(written, buffer); };
  if (std::ranges::any_of(buffers_read(loop.extent), is_written)) return nullptr;
  Stmt code = &loop;
  for (const Expr& value : data) {
    const VarRef name = make_var("bound", value->dtype);
    code = make<Bind>(name, value, rewrite<ExprNode>(code, [&](const ExprNode& e) -> Expr {
                        return same(Expr(&e), value) ? name : nullptr;
                      }));
  }
  return code;
}

/// Visits outer loops first, since the guards of inner loops need the outer loops' variables.
class ExtentLoader final : public Rewriter {
 public:
  Expr expr(const Expr& e) override { return e; }
  Stmt stmt(const Stmt& s) override {
    const Stmt named = s.as<For>() ? with_extent_loaded_once(*s.as<For>()) : nullptr;
    return children(named ? named : s);
  }
};

}  // namespace

Stmt hoist_guards(const Stmt& body) {
  const Guarded whole = hoist(ExtentLoader().stmt(body));
  return if_then(all_of(whole.guards), whole.body);
}

}  // namespace tenloom::lower
