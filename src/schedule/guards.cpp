#include "schedule/guards.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::schedule {

using namespace ir;

Stmt guarded(const Stmt& s, const Expr& guard, Vars astray) {
  const auto is_astray = [&](const Expr& e) {
    return std::ranges::any_of(astray, [&](const VarRef& var) { return uses(e, var); });
  };
  // What reads memory at such values could read out of bounds.
  const auto made_safe = [&](const Expr& e) {
    return e->is_volatile && is_astray(e) ? if_then_else(guard, e, constant(e->dtype, 0)) : e;
  };
  if (const auto* block = s.as<Block>()) {
    return with(*block, [&](Block& b) {
      if (b.predicate->is_volatile)
        b.predicate = all_of(transformed(conjuncts(b.predicate), made_safe));
      b.predicate = b.predicate & guard;
    });
  }
  const auto inside = [&](const Stmt& part) { return guarded(part, guard, astray); };
  if (const auto* steps = s.as<Seq>()) return sequence(transformed(steps->seq, inside));
  if (const auto* scope = s.as<Allocate>())
    return with(*scope, [&](Allocate& a) { a.body = inside(a.body); });
  const auto* loop = s.as<For>();
  if (!loop || loop->extent->has_effects) return if_then(guard, s);
  return with(*loop, [&](For& f) {
    if (is_astray(f.extent)) astray.push_back(f.var);
    f.extent = made_safe(f.extent);
    f.body = inside(f.body);
  });
}

bool has_steady_extent(const For& loop) {
  if (!loop.extent->is_volatile) return true;
  const auto is_read = [&](const BufferRef& buffer) { return uses(loop.extent, buffer); };
  return !loop.extent->has_effects && std::ranges::none_of(buffers_written(loop.body), is_read);
}

}  // namespace tenloom::schedule
