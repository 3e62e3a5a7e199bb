// Inverts quasi-affine subscripts by changes of variables.
#include "arith/image.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"

namespace tenloom::arith {

using namespace ir;

namespace {

/// `e` with its sums and products in normal form, and its divisions as they were written.
Expr expanded(const Expr& e) {
  return rewrite<Binary>(e, [](const Binary& op) {
    return op.dtype == kIndex && op.op <= BinaryOp::kMul ? Polynomial::of(&op).to_expr() : nullptr;
  });
}

/// Changes variables, keeping the set of points, until each index depends on at most one *counter*.
/// The counters are the current induction variables, and start as the loops.
class Unwinder {
 public:
  Unwinder(Exprs indices, const Loops& loops, Exprs guards, Facts& facts)
      : indices_(std::move(indices)), guards_(std::move(guards)), facts_(facts) {
    for (const Loop& loop : loops) {
      originals_.emplace_back(loop.var, loop.var);
      counters_.push_back({loop.var, loop.extent});
      if (!loop.extent->is_volatile && !uses_any(loop.extent, loops)) continue;
      guards_.push_back(lt(loop.var, loop.extent));
      Access bound;
      bound.indices = {loop.extent};
      bound.loops = loops;
      const Box range = hull_of({bound}, {make<Var>(kIndex, "unbounded", kInt64, true)}, facts);
      counters_.back().extent = simplify(range.origin[0] + range.extents[0] - 1, facts);
    }
    replace({});
  }

  Image run() {
    while (drop_unit() || absorb_guard() || unsplit(Merge::kWithGuards) || unfuse() ||
           unsplit(Merge::kIndicesAlone) || unsplit(Merge::kWithGaps)) {
    }
    return read_off();
  }

 private:
  /// When `unsplit` may merge two counters: if both the indices and the guards use them only as
  /// `outer * extent + inner`; if the indices do; or if the indices do with a stride that may
  /// exceed the inner extent.
  enum class Merge : uint8_t { kWithGuards, kIndicesAlone, kWithGaps };

  bool proves(const Expr& condition) const { return can_prove(condition, facts_); }
  bool varies(const Expr& e) const { return e->is_volatile || uses_any(e, counters_); }

  Loops counters_in(const Expr& e) const { return loops_used(counters_, e); }

  void replace(const Substitution& values) {
    std::erase_if(counters_, [&](const Loop& counter) { return values.contains(counter.var); });
    for (Exprs* list : {&indices_, &guards_}) {
      for (Expr& e : *list) e = expanded(substitute(e, values));
    }
    for (auto& [loop, value] : originals_) value = substitute(value, values);
    std::erase_if(guards_, [](const Expr& guard) { return is_int(guard, 1); });
  }

  VarRef new_counter(const Expr& extent) {
    return counters_.emplace_back(Loop{make_var("c"), simplify(extent, facts_)}).var;
  }

  void add_guard(const Expr& guard) {
    const Facts::Scope scope(facts_);
    facts_.assume_ranges(counters_);
    if (!proves(guard)) guards_.push_back(guard);
  }

  /// Replaces a counter of extent 1 by zero.
  bool drop_unit() {
    const auto unit =
        std::ranges::find_if(counters_, [](const Loop& c) { return is_int(c.extent, 1); });
    if (unit == counters_.end()) return false;
    replace({{unit->var, index_constant(0)}});
    return true;
  }

  /// Turns a guard `counter < limit` into the counter's extent, or drops it if that extent implies
  /// it.
  bool absorb_guard() {
    for (auto guard = guards_.begin(); guard != guards_.end(); ++guard) {
      const auto slack = slack_of(*guard);
      for (Loop& counter : counters_) {
        const auto line = slack ? slack->linear_in(counter.var) : std::nullopt;
        if (!line || line->slope != -1 || varies(line->rest.to_expr())) continue;
        const Expr limit = simplify((line->rest + 1).to_expr(), facts_);
        if (proves(le(limit, counter.extent))) {
          counter.extent = limit;
        } else if (!proves(le(counter.extent, limit))) {
          continue;
        }
        guards_.erase(guard);
        return true;
      }
    }
    return false;
  }

  /// The stride of `outer` divided by that of `inner`, in the first index that is linear in both
  /// and uses `inner`. Null if that is not an exact and loop-invariant quotient.
  Expr ratio(const VarRef& outer, const VarRef& inner) const {
    for (const Expr& index : indices_) {
      const auto a = Polynomial::of(index).linear_in(outer);
      const auto b = Polynomial::of(index).linear_in(inner);
      if (!a || !b || b->slope == 0) continue;
      const auto [quotient, rest] = a->slope.divide(b->slope);
      return rest == 0 && !varies(quotient.to_expr()) ? quotient.to_expr() : nullptr;
    }
    return nullptr;
  }

  /// Two counters that appear only as `outer * factor + inner` become one.
  bool unsplit(Merge merge) {
    Exprs places = indices_;
    if (merge == Merge::kWithGuards) places.insert(places.end(), guards_.begin(), guards_.end());
    const auto users = transformed(counters_, [&](const Loop& counter) {
      return transformed(places, [&](const Expr& e) { return uses(e, counter.var); });
    });
    for (size_t a = 0; a < counters_.size(); ++a) {
      for (size_t b = 0; b < counters_.size(); ++b) {
        if (a == b || users[a] != users[b] || !has(users[a], true)) continue;
        const Loop outer = counters_[a];
        const Loop inner = counters_[b];
        const Expr factor = merge == Merge::kWithGaps ? ratio(outer.var, inner.var) : inner.extent;
        if (!factor || !proves(le(0, factor) & le(inner.extent, factor))) continue;
        const Substitution joined{{outer.var, index_constant(0)},
                                  {inner.var, outer.var * factor + inner.var}};
        if (!std::ranges::all_of(
                places, [&](const Expr& e) { return same(expanded(substitute(e, joined)), e); }))
          continue;
        merge_counters(outer, inner, factor, merge == Merge::kWithGuards);
        return true;
      }
    }
    return false;
  }

  void merge_counters(const Loop& outer, const Loop& inner, const Expr& factor, bool in_guards) {
    const VarRef whole = new_counter(outer.extent * factor);
    const Substitution joined{{outer.var, index_constant(0)}, {inner.var, whole}};
    for (Expr& index : indices_) index = substitute(index, joined);
    for (Expr& guard : guards_) guard = in_guards ? substitute(guard, joined) : guard;
    if (factor != inner.extent) guards_.push_back(lt(inner.var, inner.extent));
    replace({{outer.var, whole / factor}, {inner.var, whole % factor}});
  }

  /// A counter that is divided becomes two, for the quotient and the remainder.
  bool unfuse() {
    std::vector<Ref<const Binary>> divisions;
    for (const Expr& index : indices_) {
      for_each<Binary>(index, [&](const Binary& op) {
        if (op.dtype == kIndex && (op.op == BinaryOp::kFloorDiv || op.op == BinaryOp::kFloorMod))
          divisions.emplace_back(&op);
      });
    }
    for (const auto& division : divisions) {
      const Expr& divisor = division->b;
      const Loops inside = counters_in(division->a);
      if (inside.size() != 1 || division->is_volatile || varies(divisor)) continue;
      const Loop& whole = inside[0];
      const auto line = Polynomial::of(division->a).linear_in(whole.var);
      if (!line || line->slope != 1) continue;
      const Expr offset = line->rest.to_expr();
      // Nothing that is learnt here matters unless the counter has an iteration.
      const Facts::Scope scope(facts_);
      facts_.assume(lt(0, whole.extent));
      if (!proves(le(0, offset) & lt(0, divisor))) continue;
      const VarRef quotient = new_counter(ceil_div(offset + whole.extent, divisor));
      const VarRef remainder = new_counter(divisor);
      for (Exprs* list : {&indices_, &guards_}) {
        for (Expr& e : *list) {
          e = rewrite<Binary>(e, [&](const Binary& op) -> Expr {
            if (!same(op.a, division->a) || !same(op.b, divisor)) return nullptr;
            if (op.op == BinaryOp::kFloorDiv) return quotient;
            return op.op == BinaryOp::kFloorMod ? remainder : nullptr;
          });
        }
      }
      const Expr value = quotient * divisor + remainder - offset;
      add_guard(le(0, value));
      add_guard(lt(value, whole.extent));
      replace({{whole.var, value}});
      return true;
    }
    return false;
  }

  /// Solves each index, which by now should be `slope * counter + first`, for its counter.
  Image read_off() {
    Image image;
    image.is_exact = true;
    Substitution solved;
    Loops unsolved = counters_;
    for (const Expr& index : indices_) {
      const VarRef coordinate = image.coordinates.emplace_back(make_var("x"));
      Expr& origin = image.box.origin.emplace_back(index);
      Expr& extent = image.box.extents.emplace_back(index_constant(1));
      if (!varies(index)) continue;
      const Loops inside = counters_in(index);
      const auto line =
          inside.size() == 1 ? Polynomial::of(index).linear_in(inside[0].var) : std::nullopt;
      const Expr slope = line && !index->is_volatile ? line->slope.to_expr() : index_constant(0);
      const bool rises = proves(lt(0, slope));
      if (!rises && !proves(lt(slope, 0))) {
        image.is_exact = false;
        continue;
      }
      const Expr first = line->rest.to_expr();
      const Expr step = rises ? slope : 0 - slope;
      origin = rises ? first : first + (inside[0].extent - 1) * slope;
      extent = simplify((inside[0].extent - 1) * step + 1, facts_);
      const Expr distance = rises ? coordinate - first : first - coordinate;
      const bool is_new = solved.try_emplace(inside[0].var, distance / step).second;
      if (!is_new || !is_int(step, 1))
        image.conditions.push_back(eq(substitute(index, solved), coordinate));
      std::erase_if(unsolved, [&](const Loop& counter) { return counter.var == inside[0].var; });
    }
    for (Expr& origin : image.box.origin) origin = simplify(origin, facts_);
    for (const Expr& guard : guards_) {
      image.is_exact &= !guard->is_volatile && !uses_any(guard, unsolved);
      image.conditions.push_back(substitute(guard, solved));
    }
    for (const Loop& counter : unsolved) {
      if (!proves(lt(0, counter.extent))) image.conditions.push_back(lt(0, counter.extent));
    }
    for (const auto& [loop, value] : originals_) {
      if (!uses_any(value, unsolved)) image.iterations[loop] = substitute(value, solved);
    }
    return image;
  }

  Exprs indices_;
  Exprs guards_;
  Facts& facts_;
  Loops counters_;
  std::vector<std::pair<VarRef, Expr>> originals_;  // The loops, in terms of the counters.
};

}  // namespace

Expr Image::at(const Expr& e, const Exprs& point) const {
  Substitution values;
  for (size_t d = 0; d < point.size(); ++d) values[coordinates[d]] = point[d];
  return substitute(e, values);
}

Expr Image::contains(const Exprs& point) const {
  Exprs parts;
  for (size_t d = 0; d < point.size(); ++d) {
    parts.push_back(le(box.origin[d], point[d]) & lt(point[d], box.origin[d] + box.extents[d]));
  }
  return all_of(parts) & at(all_of(conditions), point);
}

Expr Image::iteration(const VarRef& loop, const Exprs& point) const {
  const auto found = iterations.find(loop);
  return found == iterations.end() ? nullptr : at(downcast<ExprNode>(found->second), point);
}

// Tries both the simplified and the original indices, and keeps the better image. Simplifying finds
// tighter boxes, but may hide how a loop was fused.
Image image_of(const Exprs& indices, const Loops& loops, const Exprs& guards, Facts& facts) {
  Exprs simple_indices;
  Exprs simple_guards;
  {
    const Facts::Scope scope(facts);
    facts.assume_ranges(loops);
    simple_indices = transformed(indices, [&](const Expr& e) { return simplify(e, facts); });
    simple_guards = conjuncts(simplify(all_of(guards), facts));
  }
  Image simple = Unwinder(simple_indices, loops, simple_guards, facts).run();
  if (simple.is_exact && simple.conditions.empty() && simple.iterations.size() == loops.size())
    return simple;
  const Image raw = Unwinder(indices, loops, guards, facts).run();
  const auto merit = [](const Image& image) {
    return std::tuple(image.iterations.size(), image.is_exact, -std::ssize(image.conditions));
  };
  return merit(raw) > merit(simple) ? raw : simple;
}

}  // namespace tenloom::arith
