// Matches a tile against an intrinsic's description by unification, and instantiates its code.
#include "schedule/intrinsic.h"

#include <algorithm>
#include <numeric>

#include "arith/image.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "schedule/tree.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

constexpr std::string_view kStep = "tensorize";

/// Rewrites each simple Combine as a Store, so that an update matches whether or not its block has
/// reduction axes.
Stmt as_assignments(const Stmt& s) {
  return rewrite<Combine>(s, [](const Combine& step) -> Stmt {
    if (!simple_operator(*step.reducer)) return nullptr;
    return store(step.buffers[0], step.indices,
                 binary(*simple_operator(*step.reducer), load(step.buffers[0], step.indices),
                        step.values[0]));
  });
}

/// Aligns dimensions from the right, as broadcasting does: returns the last `rank` of `items`,
/// padded on the left with `filler`.
Exprs aligned(Exprs items, size_t rank, int64_t filler) {
  if (items.size() < rank) items.insert(items.begin(), rank - items.size(), index_constant(filler));
  return {items.end() - static_cast<ptrdiff_t>(rank), items.end()};
}

std::vector<NodeRef> children_of(const NodeRef& node) {
  std::vector<NodeRef> children;
  for_each_child(*node, [&](const Node& child) { children.emplace_back(&child); });
  return children;
}

}  // namespace

void TensorIntrinsic::check() const {
  bool has_init = false;
  for_each<Block>(description,
                  [&](const Block& block) { has_init |= static_cast<bool>(block.init); });
  if (!body && !(has_init && reset && update)) {
    fail(ErrorKind::kValue, "the intrinsic '", name,
         "' needs a body, or for a reduction a reset and an update");
  }
  const auto are_alike = [](const NodeRef& a, const NodeRef& b) {
    if (!a.as<Buffer>() || !b.as<Buffer>())
      return a.as<Var>() && b.as<Var>() && a.as<Var>()->dtype == b.as<Var>()->dtype;
    const auto may_be_equal = [](const Expr& x, const Expr& y) {
      return !is_constant(x) || !is_constant(y) || same(x, y);
    };
    return a.as<Buffer>()->dtype == b.as<Buffer>()->dtype &&
           std::ranges::equal(a.as<Buffer>()->shape, b.as<Buffer>()->shape, may_be_equal);
  };
  for (const PrimFuncRef& part : {body, reset, update}) {
    if (!part || (std::ranges::equal(part->params, description->params, are_alike) &&
                  !contains<Return>(part)))
      continue;
    fail(ErrorKind::kValue, "the intrinsic '", name,
         "' must not return, and must have the parameters of its description, (",
         join(description->params), "), but has (", join(part->params), ')');
  }
}

Tile Tile::of(const Stmt& nest, const std::string& subject, arith::Facts& facts) {
  Loops loops;
  Stmt inner;
  std::tie(loops, inner) = opened(nest);
  Tile tile;
  tile.block = inner.as<Block>();
  if (!tile.block)
    refuse(kStep, subject,
           " must hold nothing but loops around one block: compute other stages further out");
  const Block& block = *tile.block;
  const arith::Image image =
      arith::image_of(block.bindings, loops, conjuncts(block.predicate), facts);
  const auto is_edge = [&](const Expr& condition) {
    return std::ranges::any_of(image.coordinates,
                               [&](const VarRef& x) { return uses(condition, x); });
  };
  if (!image.is_exact || image.iterations.size() < loops.size() ||
      std::ranges::any_of(image.conditions, is_edge)) {
    refuse(
        kStep, subject,
        " does not always cover a whole box of points: split by factors that divide the extents");
  }
  tile.guards = image.conditions;
  tile.is_first = bool_constant(true);
  Substitution values;
  for (const bool reduces : {false, true}) {
    for (size_t i = 0; i < block.axes.size(); ++i) {
      if ((block.axes[i]->role == AxisKind::kReduce) != reduces) continue;
      Expr value = image.box.origin[i];
      if (reduces) tile.is_first = tile.is_first & eq(value, 0);
      if (!is_int(image.box.extents[i], 1)) {
        const VarRef counter = copy_var(block.axes[i]->var);
        tile.counters.push_back({counter, image.box.extents[i]});
        value = value + counter;
      }
      values[block.axes[i]->var] = value;
    }
  }
  const arith::Facts::Scope scope(facts);
  facts.assume_ranges(tile.counters);
  if (block.init) tile.init = arith::simplify(substitute(block.init, values), facts);
  tile.body = arith::simplify(as_assignments(substitute(block.body, values)), facts);
  return tile;
}

std::string Tile::text() const {
  Stmt shown = body;
  if (init) shown = make<Block>(block->name, Axes{}, Exprs{}, bool_constant(true), init, body);
  return to_string(wrap(counters, shown));
}

Match::Match(const TensorIntrinsic& intrinsic, const Tile& tile, const std::string& subject,
             arith::Facts& facts)
    : intrinsic_(intrinsic) {
  constexpr size_t kMaxPermuted = 7;
  arith::Facts none;
  const Tile pattern = Tile::of(intrinsic.description->body,
                                concat("the description of '", intrinsic.name, "'"), none);
  describes_init_ = static_cast<bool>(pattern.init);
  if (pattern.counters.size() == tile.counters.size()) {
    std::vector<size_t> order(tile.counters.size());
    std::iota(order.begin(), order.end(), 0);
    do {
      if (try_counters(pattern, tile,
                       transformed(order, [&](size_t i) { return tile.counters[i]; }), facts)) {
        require_disjoint(subject, facts);
        return;
      }
    } while (order.size() <= kMaxPermuted && std::ranges::next_permutation(order).found);
  }
  refuse(kStep, subject, " does not compute what '", intrinsic.name,
         "' describes: split it to the same extents, and compare the operators, dtypes and "
         "subscripts.\nThe loops:\n",
         tile.text(), "\nThe intrinsic:\n", pattern.text());
}

// The intrinsic's code need not read and write in the order of its description, so a region that it
// writes must not overlap another parameter's.
void Match::require_disjoint(const std::string& subject, arith::Facts& facts) const {
  const auto ends_before = [&](const BufferRef& own, const Placement& a, const Placement& b) {
    const Exprs extents = aligned(own->shape, a.origin.size(), 1);
    Expr in_some_axis = bool_constant(false);
    for (size_t d = 0; d < extents.size(); ++d)
      in_some_axis = in_some_axis | le(a.origin[d] + substitute(extents[d], scalars_), b.origin[d]);
    return in_some_axis;
  };
  for (const BufferRef& output : buffers_written(intrinsic_.description->body)) {
    for (const auto& [other, placement] : placements_) {
      const auto written = placements_.find(output);
      if (written == placements_.end() || other == output ||
          placement.buffer != written->second.buffer ||
          arith::can_prove(ends_before(other, placement, written->second) |
                               ends_before(output, written->second, placement),
                           facts)) {
        continue;
      }
      refuse(kStep, subject, " would give '", intrinsic_.name, "' parts of '",
             placement.buffer->name, "' that may overlap, and one is written: cache the other");
    }
  }
}

bool Match::try_counters(const Tile& pattern, const Tile& tile, const Loops& counters,
                         arith::Facts& facts) {
  placements_.clear();
  scalars_.clear();
  for (size_t i = 0; i < counters.size(); ++i) {
    const Expr& extent = pattern.counters[i].extent;
    if (extent.as<Var>()) scalars_.try_emplace(extent, counters[i].extent);
    if (!arith::can_prove(eq(substitute(extent, scalars_), counters[i].extent), facts))
      return false;
    scalars_[pattern.counters[i].var] = counters[i].var;
  }
  const bool has_inits = pattern.init && tile.init;
  const Stmt wanted = sequence({has_inits ? pattern.init : nullptr, pattern.body});
  const Stmt actual = sequence({has_inits ? tile.init : nullptr, tile.body});
  unify(wanted, actual, counters);
  for (const NodeRef& item : free_items(wanted)) {
    if (item.as<Var>() ? !scalars_.contains(item) : !placements_.contains(downcast<Buffer>(item)))
      return false;
  }
  const arith::Facts::Scope scope(facts);
  facts.assume_ranges(counters);
  return structural_equal(arith::simplify(placed(wanted, placements_, scalars_), facts),
                          arith::simplify(actual, facts));
}

// This only guesses what the parameters stand for. The caller checks the guess.
void Match::unify(const NodeRef& pattern, const NodeRef& actual, const Loops& counters) {
  const NodeRef scalar = pattern.as<Cast>() && pattern.as<Cast>()->value->dtype == kIndex
                             ? pattern.as<Cast>()->value
                             : pattern;
  if (scalar.as<Var>() && has(definitions(*intrinsic_.description), scalar)) {
    const Expr value = actual.as<ExprNode>();
    if (value && value->dtype == pattern.as<ExprNode>()->dtype && !value->is_volatile &&
        !uses_any(value, counters)) {
      scalars_.try_emplace(scalar, cast(scalar.as<Var>()->dtype, value));
    }
    return;
  }
  if (pattern->kind != actual->kind) return;
  if (const auto* read = pattern.as<Load>())
    place(read->buffer, read->indices, actual.as<Load>()->buffer, actual.as<Load>()->indices,
          counters);
  if (const auto* write = pattern.as<Store>())
    place(write->buffer, write->indices, actual.as<Store>()->buffer, actual.as<Store>()->indices,
          counters);
  if (const auto* step = pattern.as<Combine>()) {
    const Combine& other = *actual.as<Combine>();
    for (size_t i = 0; i < std::min(step->buffers.size(), other.buffers.size()); ++i)
      place(step->buffers[i], step->indices, other.buffers[i], other.indices, counters);
  }
  if (pattern->size == 1) return;
  // Children pair from the right, where the values are, since the numbers of subscripts may differ.
  const std::vector<NodeRef> ours = children_of(pattern);
  const std::vector<NodeRef> theirs = children_of(actual);
  for (size_t i = std::min(ours.size(), theirs.size()); i > 0; --i)
    unify(ours[ours.size() - i], theirs[theirs.size() - i], counters);
}

void Match::place(const BufferRef& own, const Exprs& own_indices, const BufferRef& buffer,
                  const Exprs& indices, const Loops& counters) {
  Exprs origin = aligned(own_indices, indices.size(), 0);
  for (size_t d = 0; d < indices.size(); ++d) {
    origin[d] = arith::simplify(indices[d] - substitute(origin[d], scalars_));
    if (uses_any(origin[d], counters) || origin[d]->is_volatile) return;
  }
  const size_t surplus = own->shape.size() - std::min(own->shape.size(), indices.size());
  const bool fits = std::ranges::all_of(std::span(own->shape).first(surplus),
                                        [](const Expr& n) { return is_int(n, 1); });
  if (fits && own->dtype == buffer->dtype) placements_.try_emplace(own, Placement{buffer, origin});
}

Stmt Match::placed(const Stmt& s, const Placements& placements, const Substitution& scalars) {
  const auto move = [&](BufferRef& buffer, Exprs& indices) {
    const auto found = placements.find(buffer);
    if (found == placements.end()) return;
    const Exprs& origin = found->second.origin;
    indices = aligned(indices, origin.size(), 0);
    for (size_t d = 0; d < origin.size(); ++d) {
      const auto* steps = indices[d].as<Ramp>();
      indices[d] = steps ? ramp(origin[d] + steps->base, steps->stride, steps->dtype.lanes)
                         : origin[d] + indices[d];
    }
    buffer = found->second.buffer;
  };
  const Stmt with_strides = rewrite<Call>(s, [&](const Call& c) -> Expr {
    const auto found = c.op == Intrinsic::kStride ? placements.find(c.args[0].as<Address>()->buffer)
                                                  : placements.end();
    if (found == placements.end()) return nullptr;
    const BufferRef& buffer = found->second.buffer;
    const int64_t axis =
        *as_int(c.args[1]) + std::ssize(buffer->shape) - std::ssize(found->first->shape);
    return buffer->shape.empty() ? index_constant(1) : stride(buffer, std::max<int64_t>(axis, 0));
  });
  const auto moved_access = [&](const Node& node) -> NodeRef {
    const NodeRef n = &node;
    if (n.as<Load>()) return with(*n.as<Load>(), [&](Load& a) { move(a.buffer, a.indices); });
    if (n.as<Store>()) return with(*n.as<Store>(), [&](Store& a) { move(a.buffer, a.indices); });
    if (n.as<Combine>()) {
      return with(*n.as<Combine>(), [&](Combine& a) {
        // The buffers share their subscripts, which must be shifted only once.
        const Exprs own = a.indices;
        for (BufferRef& buffer : a.buffers) {
          a.indices = own;
          move(buffer, a.indices);
        }
      });
    }
    if (!n.as<Address>() || !placements.contains(n.as<Address>()->buffer)) return nullptr;
    return with(*n.as<Address>(), [&](Address& a) {
      if (a.origin.empty()) a.extents = a.buffer->shape;
      move(a.buffer, a.origin);
      a.extents = aligned(a.extents, a.origin.size(), 1);
    });
  };
  return substitute(rewrite<Node>(with_strides, moved_access), scalars);
}

Stmt Match::instantiate(const PrimFunc& func) const {
  const PrimFunc& description = *intrinsic_.description;
  const Buffers outputs = buffers_written(description.body);
  Placements placements;
  Substitution scalars;
  Stmts parts;
  Buffers inputs;
  for (size_t i = 0; i < func.params.size(); ++i) {
    const NodeRef& described = description.params[i];
    const BufferRef own = func.params[i].as<Buffer>();
    if (!own) {
      if (scalars_.contains(described)) scalars[func.params[i]] = scalars_.at(described);
      continue;
    }
    if (!placements_.contains(downcast<Buffer>(described))) continue;
    placements[own] = placements_.at(downcast<Buffer>(described));
    if (!has(outputs, described)) inputs.push_back(own);
    for (size_t d = 0; d < own->shape.size(); ++d) {
      if (own->shape[d].as<Var>())
        scalars[own->shape[d]] = substitute(described.as<Buffer>()->shape[d], scalars_);
    }
    // A call that gets a pointer without an axis's stride assumes that the axis is compact.
    int64_t pointers = 0;
    std::vector<bool> has_stride(own->shape.size());
    for_each<Address>(func.body, [&](const Address& a) { pointers += a.buffer == own ? 1 : 0; });
    for_each<Call>(func.body, [&](const Call& c) {
      if (c.op != Intrinsic::kStride || c.args[0].as<Address>()->buffer != own) return;
      has_stride[*as_int(c.args[1])] = true;
      --pointers;
    });
    for (size_t d = 0; pointers > 0 && d + 1 < own->shape.size(); ++d) {
      if (has_stride[d] || is_int(own->shape[d], 1)) continue;
      const std::string message =
          concat(kStep, ": '", intrinsic_.name, "' takes the rows of '", own->name,
                 "' to be compact, and its tile of '", placements[own].buffer->name,
                 "' is not: pass it the strides, or cache the tile");
      parts.emplace_back(make<Assert>(eq(stride(own, d), stride(own, d + 1) * own->shape[d + 1]),
                                      name_of(ErrorKind::kSchedule), message));
    }
  }
  for (const NodeRef& item : definitions(func)) {
    if (!uses(func.body, item) || scalars.contains(item) ||
        (item.as<Buffer>() && placements.contains(downcast<Buffer>(item))))
      continue;
    refuse(kStep, "'", intrinsic_.name, "' uses ", item,
           ", which its description does not: use it in both or in neither");
  }
  // A pointer to a buffer that the description only reads is marked as read-only.
  parts.push_back(rewrite<Address>(func.body, [&](const Address& a) {
    return with(a, [&](Address& pointer) { pointer.writes &= !has(inputs, a.buffer); });
  }));
  return rewrite<For>(placed(sequence(parts), placements, scalars), [](const For& loop) {
    Substitution renamed;
    const Loops fresh = renewed({Loop::of(loop)}, renamed);
    return wrap(fresh, substitute(loop.body, renamed));
  });
}

}  // namespace tenloom::schedule
