// Redirects lookups in a constant table to the packed copy that a layer made of it, so that tied
// embeddings are stored once.
//
//     for i, k: E[i, k] = W[id[i], k]   ->   for i, k: E[i, k] = P[id[i] // w, k, id[i] % w]
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "arith/simplify.h"
#include "graph/factors.h"
#include "graph/rewrites.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// The candidate values of the copy's loops at which `copy.original` makes this read. A loop that
/// is a whole subscript takes the read's subscript. If one loop is left, each loop of the stage
/// with the same extent is a candidate for it.
std::vector<Substitution> points_for(const Load& read, const Copy& copy, const Nest& stage) {
  Substitution point;
  for_each<Load>(copy.original, [&](const Load& own) {
    for (size_t d = 0; own.buffer == read.buffer && d < own.indices.size(); ++d) {
      const auto loop = std::ranges::find(copy.loops, own.indices[d], &Loop::var);
      if (loop != copy.loops.end() && same(loop->extent, own.buffer->shape[d]))
        point[loop->var] = read.indices[d];
    }
  });
  Loops rest = copy.loops;
  std::erase_if(rest, [&](const Loop& loop) { return point.contains(loop.var); });
  if (rest.empty()) return {point};
  std::vector<Substitution> points;
  for (const Loop& loop : stage.loops) {
    if (rest.size() == 1 && same(loop.extent, rest[0].extent))
      points.emplace_back(point)[rest[0].var] = loop.var;
  }
  return points;
}

/// `value` with each occurrence of `copy.original` replaced by `copy.copied`.
Expr with_copy(const Expr& value, const Copy& copy, const Nest& stage) {
  arith::Facts facts = stage.facts();
  const auto normal = [&](const Expr& e) {
    return arith::simplify(with_exact_indices(e, facts), facts);
  };
  const Expr formula = normal(value);
  Expr result = formula;
  for_each<Load>(formula, [&](const Load& read) {
    if (!uses(copy.original, read.buffer)) return;
    for (const Substitution& point : points_for(read, copy, stage)) {
      const Expr original = normal(substitute(copy.original, point));
      result = rewrite<ExprNode>(result, [&](const ExprNode& e) {
        return same(original, Expr(&e)) ? substitute(copy.copied, point) : nullptr;
      });
    }
  });
  return result == formula ? value : result;
}

using ByTable = std::unordered_map<BufferRef, const Copy*>;

/// Applies `with_copy` until nothing changes, since a copy may have been copied in turn, as words
/// are into panels.
Expr with_copies(const Expr& value, const ByTable& copies, const Nest& stage) {
  for (const BufferRef& table : buffers_read(value)) {
    const auto found = copies.find(table);
    const Expr changed = found == copies.end() ? value : with_copy(value, *found->second, stage);
    if (changed != value) return with_copies(changed, copies, stage);
  }
  return value;
}

}  // namespace

void look_up_in_copies(Graph& graph, const Copies& copies, const Constants& constants) {
  if (copies.empty()) return;
  const auto is_loaded = [&](const Step& step) {
    return step.as<Nest>() && constants.is_loaded(result_of(*step.as<Nest>()));
  };
  for_each_region(graph, [&](Region& region, const Buffers& /*outside*/) {
    std::unordered_set<BufferRef> made;
    for (const Step& step : region.steps) {
      if (is_loaded(step)) made.insert(result_of(*step.as<Nest>()));
    }
    ByTable by_table;
    for (const Copy& copy : copies) {
      if (std::ranges::any_of(buffers_read(copy.copied), [&](auto& b) { return made.contains(b); }))
        by_table.emplace(buffers_read(copy.original).at(0), &copy);
    }
    bool has_lookups = false;
    for (Step& step : region.steps) {
      auto* stage = step.as<Nest>();
      const auto* store = stage && !is_loaded(step) ? stage->body.as<Store>() : nullptr;
      const Expr value = store ? with_copies(store->value, by_table, *stage) : nullptr;
      if (!store || value == store->value) continue;
      stage->body = with(*store, [&](Store& s) { s.value = value; });
      has_lookups = true;
    }
    // A lookup may precede the layer whose stage makes the copy, so the stages that run at load
    // move to the front.
    if (has_lookups) std::ranges::stable_partition(region.steps, is_loaded);
  });
}

}  // namespace tenloom::graph
