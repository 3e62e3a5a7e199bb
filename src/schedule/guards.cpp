#include "schedule/guards.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// Where the guard fails, the variables in `astray` may have values that they never had before.
Stmt guarded(const Stmt& s, const Expr& guard, Vars astray) {
  if (const auto* block = s.as<Block>()) {
    return with(*block, [&](Block& b) { b.predicate = b.predicate & guard; });
  }
  const auto inside = [&](const Stmt& part) { return guarded(part, guard, astray); };
  if (const auto* steps = s.as<Seq>()) return sequence(transformed(steps->seq, inside));
  if (const auto* scope = s.as<Allocate>())
    return with(*scope, [&](Allocate& a) { a.body = inside(a.body); });
  const auto* loop = s.as<For>();
  if (!loop || loop->extent->has_effects) return if_then(guard, s);
  return with(*loop, [&](For& f) {
    if (std::ranges::any_of(astray, [&](const VarRef& var) { return uses(f.extent, var); })) {
      astray.push_back(f.var);
      // It could read out of bounds.
      if (f.extent->is_volatile) f.extent = if_then_else(guard, f.extent, 0);
    }
    f.body = inside(f.body);
  });
}

}  // namespace

Stmt guarded(const Stmt& s, const Expr& guard) {
  Vars astray;
  for_each<Var>(guard, [&](const Var& var) {
    if (!var.is_size) astray.emplace_back(&var);
  });
  return guarded(s, guard, astray);
}

bool has_steady_extent(const For& loop) {
  if (!loop.extent->is_volatile) return true;
  const auto is_read = [&](const BufferRef& buffer) { return uses(loop.extent, buffer); };
  return !loop.extent->has_effects && std::ranges::none_of(buffers_written(loop.body), is_read);
}

}  // namespace tenloom::schedule
