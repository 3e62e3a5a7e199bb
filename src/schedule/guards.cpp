// Pushes a guard down into the predicates of blocks.
#include "schedule/guards.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::schedule {

using namespace ir;

Stmt guarded(const Stmt& s, const Expr& guard, Vars out_of_range) {
  const auto is_affected = [&](const Expr& e) {
    return std::ranges::any_of(out_of_range, [&](const VarRef& var) { return uses(e, var); });
  };
  // A load at out-of-range values could be out of bounds, and so runs only under the guard.
  const auto made_safe = [&](const Expr& e) {
    return e->is_volatile && is_affected(e) ? if_then_else(guard, e, constant(e->dtype, 0)) : e;
  };
  if (const auto* block = s.as<Block>()) {
    return with(*block, [&](Block& b) {
      if (b.predicate->is_volatile)
        b.predicate = all_of(transformed(conjuncts(b.predicate), made_safe));
      b.predicate = b.predicate & guard;
    });
  }
  const auto inside = [&](const Stmt& part) { return guarded(part, guard, out_of_range); };
  if (const auto* steps = s.as<Seq>()) return sequence(transformed(steps->seq, inside));
  if (const auto* scope = s.as<Allocate>())
    return with(*scope, [&](Allocate& a) { a.body = inside(a.body); });
  const auto* loop = s.as<For>();
  if (!loop || loop->extent->has_effects) return if_then(guard, s);
  return with(*loop, [&](For& f) {
    if (is_affected(f.extent)) out_of_range.push_back(f.var);
    f.extent = made_safe(f.extent);
    f.body = inside(f.body);
  });
}

Expr take_guards_using(Exprs& guards, const Loops& loops) {
  const auto taken = std::ranges::stable_partition(
      guards, [&](const Expr& guard) { return !uses_any(guard, loops); });
  Expr conjunction = all_of({taken.begin(), taken.end()});
  guards.erase(taken.begin(), taken.end());
  return conjunction;
}

bool has_invariant_extent(const For& loop) {
  if (!loop.extent->is_volatile) return true;
  const auto is_read = [&](const BufferRef& buffer) { return uses(loop.extent, buffer); };
  return !loop.extent->has_effects && std::ranges::none_of(buffers_written(loop.body), is_read);
}

}  // namespace tenloom::schedule
