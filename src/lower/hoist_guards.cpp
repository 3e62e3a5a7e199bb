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

bool is_prefetch(const Guarded& part) {
  return part.body.as<Evaluate>() && as_call(part.body.as<Evaluate>()->value, Intrinsic::kPrefetch);
}

/// Leaves each part with only the guards that all of them have, and returns those. A prefetch may
/// be skipped, and so does not keep its neighbours' guards inside their loop.
Exprs common_guards(std::vector<Guarded>& parts) {
  const auto first = std::ranges::find_if_not(parts, is_prefetch);
  Guarded common{first == parts.end() ? Exprs{} : first->guards, nullptr};
  for (const Guarded& part : parts) {
    if (is_prefetch(part)) continue;
    std::erase_if(common.guards, [&](const Expr& guard) { return !part.is_under(guard); });
  }
  for (Guarded& part : parts) part.keep_inside([&](const Expr& g) { return !common.is_under(g); });
  return common.guards;
}

/// `a and b` as `a & b`, where b is a limit on loops and so safe to test in any case.
Expr eager(const Expr& condition) {
  const Call* lazy = as_call(condition, Intrinsic::kIfThenElse);
  if (!lazy || !is_int(lazy->args[2], 0) || condition->is_volatile ||
      contains<StringImm>(condition) || !arith::slack_of(lazy->args[1]))
    return condition;
  bool divides = false;
  for_each<Binary>(lazy->args[1], [&](const Binary& e) {
    divides |= e.op >= BinaryOp::kDiv && e.op <= BinaryOp::kFloorMod && !is_constant(e.b);
  });
  return divides ? condition : eager(lazy->args[0]) & lazy->args[1];
}

Guarded hoist_from_branch(const If& branch) {
  if (branch.else_case) {
    std::vector<Guarded> sides{hoist(branch.then_case), hoist(branch.else_case)};
    Exprs guards = common_guards(sides);
    return {std::move(guards), if_then(branch.condition, sides[0].body, sides[1].body)};
  }
  Guarded inner = hoist(branch.then_case);
  for (const Expr& guard : conjuncts(all_of(transformed(conjuncts(branch.condition), eager)))) {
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

/// The largest parts of an index that come from data, and that it always evaluates.
void collect_data(const Expr& index, Exprs& found) {
  if (!index->is_volatile) return;
  if (const auto* op = index.as<Binary>()) {
    collect_data(op->a, found);
    collect_data(op->b, found);
  } else {
    found.push_back(index);
  }
}

/// Reads once the data that sets a loop's range. The guards that a split has put inside it then
/// read no memory, and can become bounds.
Stmt with_named_range(const For& loop) {
  Exprs data;
  if (loop.mode == LoopKind::kSerial && !loop.has_effects) collect_data(loop.extent, data);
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

/// Outer loops first, since theirs are the names that inner guards need.
class RangeNamer final : public Rewriter {
 public:
  Expr expr(const Expr& e) override { return e; }
  Stmt stmt(const Stmt& s) override {
    const Stmt named = s.as<For>() ? with_named_range(*s.as<For>()) : nullptr;
    return children(named ? named : s);
  }
};

}  // namespace

Stmt hoist_guards(const Stmt& body) {
  const Guarded whole = hoist(RangeNamer().stmt(body));
  return if_then(all_of(whole.guards), whole.body);
}

}  // namespace tenloom::lower
