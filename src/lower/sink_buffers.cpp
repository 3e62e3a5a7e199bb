// Sinks allocations into loops, and shrinks them to the region that is accessed there.
#include "lower/sink_buffers.h"

#include <algorithm>
#include <unordered_set>

#include "arith/dependence.h"
#include "arith/hull.h"
#include "arith/scoped_rewriter.h"
#include "ir/build.h"
#include "ir/compare.h"

namespace tenloom::lower {

using namespace ir;

namespace {

/// Whether `s` is a single reduction in serial loops. The buffers of its unused results are not
/// sunk into it, so that the automatic scheduler still recognises it as a stage.
bool is_one_reduction(Stmt s) {
  while (s.as<For>() && s.as<For>()->mode == LoopKind::kSerial) s = s.as<For>()->body;
  const Stmt body = s.as<Block>() ? s.as<Block>()->body : nullptr;
  return (body.as<If>() ? body.as<If>()->then_case : body).as<Combine>() != nullptr;
}

class Sinker final : public arith::ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    Stmt result = ScopedRewriter::stmt(s);
    const auto* scope = result.as<Allocate>();
    if (!scope) return result;
    Stmts parts = statements_of(scope->body);
    std::unordered_map<BufferRef, std::unordered_set<size_t>> users;
    for (size_t i = 0; i < parts.size(); ++i) {
      for_each<Buffer>(parts[i], [&](const Buffer& buffer) { users[&buffer].insert(i); });
    }
    Buffers staying = scope->buffers;
    std::erase_if(staying, [&](const BufferRef& buffer) {
      if (users[buffer].size() != 1) return false;
      Stmt& user = parts[*users[buffer].begin()];
      const Stmt sunk = is_one_reduction(user) ? nullptr : into(user, buffer);
      if (sunk) user = sunk;
      return static_cast<bool>(sunk);
    });
    return allocate(staying, sequence(parts));
  }

 private:
  /// `s` with the buffer allocated inside one of its loops, or null.
  Stmt into(const Stmt& s, const BufferRef& buffer) {
    if (const auto* scope = s.as<Allocate>()) {
      const Stmt body = into(scope->body, buffer);
      return body ? allocate(scope->buffers, body) : nullptr;
    }
    if (const auto* steps = s.as<Seq>()) {
      Stmts parts = steps->seq;
      const auto is_user = [&](const Stmt& part) { return uses(part, buffer); };
      if (std::ranges::count_if(parts, is_user) != 1) return nullptr;
      Stmt& user = *std::ranges::find_if(parts, is_user);
      user = into(user, buffer);
      return user ? sequence(parts) : nullptr;
    }
    const auto* loop = s.as<For>();
    if (!loop || loop->mode == LoopKind::kVectorized || uses(loop->extent, buffer) ||
        !has(buffers_written(s), buffer))
      return nullptr;
    const bool is_separated =
        !arith::separating_loops(arith::accesses_in(s, buffer), {loop->var}, facts()).empty();
    const arith::Facts::Scope scope(facts());
    facts().assume_range(loop->var, loop->extent);
    if (!is_separated && !arith::set_before_use(arith::accesses_in(loop->body, buffer), facts()))
      return nullptr;
    const Stmt deeper = into(loop->body, buffer);
    return with(*loop, [&](For& f) { f.body = deeper ? deeper : allocate({buffer}, f.body); });
  }
};

class Compactor final : public arith::ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    Stmt result = ScopedRewriter::stmt(s);
    const auto* scope = result.as<Allocate>();
    if (!scope || ranges().empty()) return result;
    Buffers buffers = scope->buffers;
    Stmt body = scope->body;
    for (BufferRef& buffer : buffers) {
      const Buffers group = combined_with(buffer, scope->body);
      const auto can_shrink_with_it = [&](const BufferRef& member) {
        return has(scope->buffers, member) && same(member->shape, buffer->shape);
      };
      if (!std::ranges::all_of(group, can_shrink_with_it)) continue;
      arith::Accesses accesses;
      for (const BufferRef& member : group)
        std::ranges::move(arith::accesses_in(scope->body, member), std::back_inserter(accesses));
      const arith::Box box = arith::hull_of(accesses, buffer->shape, facts());
      if (same(box.extents, buffer->shape)) continue;
      const BufferRef part = with(*buffer, [&](Buffer& b) { b.shape = box.extents; });
      body = arith::on_part(body, buffer, part, box.origin);
      buffer = part;
    }
    return allocate(buffers, body);
  }

 private:
  /// The accumulators of the tuple reduction that `buffer` belongs to, or else `buffer` alone. They
  /// share their subscripts, and so must shrink together.
  static Buffers combined_with(const BufferRef& buffer, const Stmt& body) {
    Buffers group{buffer};
    for_each<Combine>(body, [&](const Combine& step) {
      if (step.buffers.size() > 1 && has(step.buffers, buffer)) group = step.buffers;
    });
    return group;
  }
};

template <class Pass>
PrimFuncRef run_on_temporaries(const PrimFuncRef& func) {
  if (!contains<Allocate>(func)) return func;
  arith::Facts facts;
  return with(*func, [&](PrimFunc& f) { f.body = Pass(facts).stmt(f.body); });
}

}  // namespace

PrimFuncRef sink_buffers(const PrimFuncRef& func) { return run_on_temporaries<Sinker>(func); }

PrimFuncRef compact_buffers(const PrimFuncRef& func) { return run_on_temporaries<Compactor>(func); }

}  // namespace tenloom::lower
