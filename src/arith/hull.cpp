// Bounds each subscript by a symbolic interval, by relaxing the loop variables in it.
#include "arith/hull.h"

#include <optional>

#include "arith/simplify.h"
#include "ir/build.h"

namespace tenloom::arith {

using namespace ir;

namespace {

// A constant bound wider than this comes from the range of a dtype, and not from the subscript.
constexpr int64_t kMaxConstantWidth = 1 << 12;

/// The symbolic interval from `least` to `least + width`, both included.
struct Span {
  Polynomial least;
  Polynomial width;
};
using MaybeSpan = std::optional<Span>;

/// Whether `p` uses only sizes, and so has one value throughout a call.
bool is_fixed(const Polynomial& p) {
  bool fixed = true;
  for_each<Var>(p.to_expr(), [&](const Var& var) { fixed &= var.is_size; });
  return fixed;
}

/// Computes the Span of an index over all iterations of some loops.
class Relaxer {
 public:
  Relaxer(const Loops& loops, Facts& facts) : loops_(loops), facts_(facts) {}

  MaybeSpan span(const Polynomial& p) {
    Span sum{p.constant(), 0};
    for (const Polynomial::Term& term : p.terms()) {
      const MaybeSpan part = term_span(term);
      if (!part) return std::nullopt;
      sum = {sum.least + part->least, sum.width + part->width};
    }
    return sum;
  }

  MaybeSpan united(const MaybeSpan& a, const MaybeSpan& b) const {
    if (!a || !b) return std::nullopt;
    const Polynomial gap = b->least - a->least;
    const Interval range = facts_.bounds(gap);
    if (range.lo < 0 && range.hi <= 0) return united(b, a);
    if (range.lo >= 0 && is_fixed(gap)) return Span{a->least, larger(a->width, gap + b->width)};
    if (!range.fits(kInt32) || range.hi - range.lo > kMaxConstantWidth) return std::nullopt;
    const int64_t below = std::min<int64_t>(range.lo, 0);
    return Span{a->least + below, larger(a->width, b->width + range.hi) - below};
  }

 private:
  bool varies(const Expr& e) const { return e->is_volatile || uses_any(e, loops_); }
  MaybeSpan span(const Expr& e) { return span(Polynomial::of(e)); }

  Polynomial apply(BinaryOp op, const Polynomial& a, const Polynomial& b) const {
    return normal_form(binary(op, a.to_expr(), b.to_expr()), facts_);
  }
  Polynomial larger(const Polynomial& a, const Polynomial& b) const {
    return apply(BinaryOp::kMax, a, b);
  }

  MaybeSpan term_span(const Polynomial::Term& term) {
    Polynomial scale = term.coefficient;
    Exprs varying;
    for (const Expr& factor : term.factors) {
      if (varies(factor)) {
        varying.push_back(factor);
      } else {
        scale = scale * Polynomial::atom(factor);
      }
    }
    if (varying.empty()) return Span{scale, 0};
    MaybeSpan part = varying.size() == 1 ? atom_span(varying[0]) : std::nullopt;
    if (!part) part = constant_span(product(varying));
    const Interval sign = facts_.bounds(scale);
    if (!part || (sign.lo < 0 && sign.hi > 0)) return std::nullopt;
    if (sign.lo >= 0) return Span{part->least * scale, part->width * scale};
    return Span{(part->least + part->width) * scale, part->width * scale * -1};
  }

  MaybeSpan constant_span(const Expr& e) const {
    const Facts::Scope scope(facts_);
    facts_.assume_ranges(loops_);
    const Interval range = facts_.bounds(e);
    if (!range.fits(kInt32) || range.hi - range.lo > kMaxConstantWidth) return std::nullopt;
    return Span{range.lo, range.hi - range.lo};
  }

  MaybeSpan atom_span(const Expr& atom) {
    if (const auto loop = std::ranges::find(loops_, atom, &Loop::var); loop != loops_.end()) {
      const MaybeSpan count = span(normal_form(loop->extent, facts_));
      if (!count) return std::nullopt;
      // This may throw, after which GCC 12 would destroy a braced list in a conditional twice.
      const Polynomial last = count->least + count->width - 1;
      return Span{0, last};
    }
    if (const Call* choice = as_choice(atom))
      return united(span(choice->args[1]), span(choice->args[2]));
    const auto* op = atom.as<Binary>();
    if (!op) return std::nullopt;
    const MaybeSpan a = span(op->a);
    const MaybeSpan b = span(op->b);
    if (op->op == BinaryOp::kMin || op->op == BinaryOp::kMax) {
      if (!a || !b) return std::nullopt;
      return Span{apply(op->op, a->least, b->least), larger(a->width, b->width)};
    }
    if (varies(op->b) || facts_.bounds(op->b).lo < 0) return std::nullopt;
    return divided(op->op, a, Polynomial::of(op->b));
  }

  MaybeSpan divided(BinaryOp op, const MaybeSpan& a, const Polynomial& divisor) const {
    using enum BinaryOp;
    if (op == kFloorMod && !a) return Span{0, larger(divisor, 1) - 1};
    if (!a || (op != kFloorDiv && op != kFloorMod)) return std::nullopt;
    const Polynomial first = apply(kFloorDiv, a->least, divisor);
    const Polynomial steps = apply(kFloorDiv, a->least + a->width, divisor) - first;
    if (op == kFloorDiv) {
      return Span{first,
                  is_fixed(steps) ? steps : apply(kFloorDiv, a->width + divisor - 1, divisor)};
    }
    if (steps == 0) return Span{apply(kFloorMod, a->least, divisor), a->width};
    return Span{0, larger(divisor, 1) - 1};
  }

  const Loops& loops_;
  Facts& facts_;
};

/// The loops of an access, shortened by the trailing iterations that its guards always exclude.
Loops reached_loops(const Access& access, Facts& facts) {
  Loops loops = access.loops;
  const Facts::Scope scope(facts);
  facts.assume_ranges(loops);
  for (const Expr& guard : access.guards) {
    const auto slack = guard->is_volatile ? std::nullopt : slack_of(guard);
    for (Loop& loop : loops) {
      if (!slack || !is_constant(loop.extent)) continue;
      const auto [step, rest] = slack->stepping(loop.var);
      const int64_t room = step < 0 ? facts.bounds(rest).hi : -1;
      if (room >= 0 && room < INT32_MAX) loop.extent = min(loop.extent, room / -step + 1);
    }
  }
  return loops;
}

MaybeSpan span_of(const Access& access, size_t dimension, Facts& facts) {
  const Loops loops = reached_loops(access, facts);
  Polynomial index;
  {
    const Facts::Scope scope(facts);
    facts.assume_ranges(loops);
    index = normal_form(access.indices[dimension], facts);
  }
  return Relaxer(loops, facts).span(index);
}

}  // namespace

Box hull_of(const Accesses& accesses, const Exprs& shape, Facts& facts) {
  Box box{Exprs(shape.size(), index_constant(0)), shape};
  const Loops none;
  for (size_t d = 0; d < shape.size() && !accesses.empty(); ++d) {
    MaybeSpan all = span_of(accesses[0], d, facts);
    for (size_t i = 1; i < accesses.size() && all; ++i) {
      all = Relaxer(none, facts).united(all, span_of(accesses[i], d, facts));
    }
    if (!all) continue;
    const Expr extent = simplify(max((all->width + 1).to_expr(), 0), facts);
    const bool is_smaller = is_constant(extent) || can_prove(le(extent, shape[d]), facts) ||
                            (is_fixed(all->width) && !is_fixed(all->least));
    if (!is_smaller || can_prove(le(shape[d], extent), facts)) continue;
    box.origin[d] = simplify(all->least.to_expr(), facts);
    box.extents[d] = extent;
  }
  return box;
}

Stmt on_part(const Stmt& s, const BufferRef& whole, const BufferRef& part, const Exprs& origin) {
  const auto from = [](const Expr& index, const Expr& start) {
    return is_int(start, 0) ? index : (Polynomial::of(index) - Polynomial::of(start)).to_expr();
  };
  const auto shift = [&](Exprs& indices) {
    for (size_t d = 0; d < indices.size(); ++d) {
      const auto* steps = indices[d].as<Ramp>();
      indices[d] = steps ? ramp(from(steps->base, origin[d]), steps->stride, steps->dtype.lanes)
                         : from(indices[d], origin[d]);
    }
  };
  const Stmt moved = rewrite<Node>(s, [&](const Node& node) -> NodeRef {
    const NodeRef n = &node;
    if (n.as<Load>() && n.as<Load>()->buffer == whole)
      return with(*n.as<Load>(), [&](Load& a) { shift(a.indices); });
    if (n.as<Store>() && n.as<Store>()->buffer == whole)
      return with(*n.as<Store>(), [&](Store& a) { shift(a.indices); });
    if (n.as<Address>() && n.as<Address>()->buffer == whole)
      return with(*n.as<Address>(), [&](Address& a) { shift(a.origin); });
    // The buffers of a Combine share their subscripts, and move as one.
    if (n.as<Combine>() && n.as<Combine>()->buffers[0] == whole)
      return with(*n.as<Combine>(), [&](Combine& a) { shift(a.indices); });
    return nullptr;
  });
  return substitute(moved, {{whole, part}});
}

}  // namespace tenloom::arith
