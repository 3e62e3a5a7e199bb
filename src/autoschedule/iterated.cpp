#include "autoschedule/iterated.h"

#include <algorithm>

#include "autoschedule/stage.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

// The vectors in a piece: enough to hide the latency of one vector's chain of operations, and few
// enough that a piece can reach its fixed point early.
constexpr int64_t kVectors = 4;

/// The loop's stages as one map, if each reads and writes what the loop changes only at its own
/// point.
std::optional<Nest> as_one_map(const Repeat& loop) {
  std::optional<Nest> all;
  for (const Step& step : loop.body.steps) {
    const auto* stage = step.as<Nest>();
    if (!stage || !is_schedulable(*stage) || !stage->reduction.empty() || !stage->guards.empty() ||
        (all && !same(extents_of(all->loops), extents_of(stage->loops))))
      return std::nullopt;
    if (!all) {
      all = *stage;
      continue;
    }
    Substitution points;
    for (size_t d = 0; d < all->loops.size(); ++d) points[stage->loops[d].var] = all->loops[d].var;
    all->body = sequence({all->body, substitute(stage->body, points)});
  }
  if (!all || all->loops.empty() || loop.limit->is_volatile) return std::nullopt;
  const Buffers written = buffers_written(all->body);
  bool is_pointwise = !uses(product(extents_of(all->loops)), loop.counter);
  const auto check = [&](const auto& access) {
    is_pointwise &= !has(written, access.buffer) || access.indices == point_of(all->loops);
  };
  for_each<Load>(all->body, check);
  for_each<Store>(all->body, check);
  return is_pointwise ? all : std::nullopt;
}

Expr bits_of(const Expr& value) {
  return value->dtype.is_float() ? reinterpret(DType(kDLUInt, value->dtype.bits), value) : value;
}

BufferRef local(const std::string& name, DType dtype, int64_t count) {
  return make<Buffer>(name, dtype, Exprs{index_constant(count)}, "local");
}

}  // namespace

Stmt schedule_iterated(const Repeat& loop, const Machine& machine, Notes* notes) {
  const std::optional<Nest> map = loop.counter ? as_one_map(loop) : std::nullopt;
  if (!map) return nullptr;
  const int64_t widest = widest_element(map->body);
  const int lanes = machine.lanes(widest);
  const Loop& along = map->loops.back();
  if (estimate(along.extent) < lanes) return nullptr;

  const Loop piece{copy_var(along.var, "_piece"), ceil_div(along.extent, kVectors * lanes)};
  const Loop vector{copy_var(along.var, "_vector"), index_constant(kVectors)};
  const Loop lane{copy_var(along.var, "_lane"), index_constant(lanes), LoopKind::kVectorized};
  const Expr within = vector.var * lanes + lane.var;
  const Expr position = piece.var * (kVectors * lanes) + within;
  // A fixed point is final only if the body does not use the counter.
  const bool may_settle = !uses(map->body, loop.counter);
  const BufferRef changed = local("moved", DType(kDLUInt, static_cast<int>(8 * widest)), lanes);
  const BufferRef running = local("goes_on", changed->dtype, 1);

  Buffers locals{changed, running};
  // The loop's temporaries shrink to the size of a piece.
  std::unordered_map<BufferRef, BufferRef> parts;
  for (const BufferRef& result : buffers_written(map->body)) {
    if (has(loop.body.temporaries, result))
      parts[result] = locals.emplace_back(local(result->name, result->dtype, kVectors * lanes));
  }
  Stmts round;
  for (const Stmt& s : statements_of(map->body)) {
    const Store& write = *s.as<Store>();
    const Expr value = rewrite<Load>(write.value, [&](const Load& read) {
      return parts.contains(read.buffer) ? load(parts[read.buffer], {within}) : nullptr;
    });
    const bool is_state = !parts.contains(write.buffer);
    Stmt code = is_state ? store(write.buffer, write.indices, value)
                         : store(parts[write.buffer], {within}, value);
    if (is_state && may_settle) {
      const Expr element = load(write.buffer, write.indices);
      const BufferRef old = locals.emplace_back(local("old", element->dtype, lanes));
      const Expr differs = ne(bits_of(element), bits_of(load(old, {lane.var})));
      code = sequence(
          {store(old, {lane.var}, element), code,
           store(changed, {lane.var}, load(changed, {lane.var}) | cast(changed->dtype, differs))});
    }
    const Stmt inside = if_then(lt(along.var, along.extent), code);
    round.push_back(wrap({vector, lane}, substitute(inside, {{along.var, position}})));
  }

  // The two copies are each simplified under their condition, so that only the last piece of a row
  // has masks.
  const Expr is_whole = le((piece.var + 1) * (kVectors * lanes), along.extent);
  Stmt body = if_then(is_whole, sequence(round), sequence(round));
  const Exprs first{index_constant(0)};
  if (may_settle) {
    Expr any = constant(changed->dtype, 0);
    for (int i = 0; i < lanes; ++i) any = any | load(changed, {index_constant(i)});
    const Stmt clear = wrap({lane}, store(changed, {lane.var}, constant(changed->dtype, 0)));
    body =
        if_then(ne(load(running, first), 0), sequence({clear, body, store(running, first, any)}));
  }
  Loops outer = map->loops;
  outer.back() = piece;
  for (Loop& each : outer) each.mode = LoopKind::kParallel;
  if (notes) {
    notes->push_back(concat("The loop over ", loop.counter->name,
                            " works point by point, so each piece of ", kVectors * lanes,
                            " takes its rounds alone", may_settle ? ", until it settles." : "."));
  }
  return wrap(outer, allocate(locals, sequence({store(running, first, constant(changed->dtype, 1)),
                                                wrap({{loop.counter, loop.limit}}, body)})));
}

}  // namespace tenloom::autoschedule
