// Checks by dependence and image analysis that moving a block keeps what it computes.
#include "schedule/definition.h"

#include <algorithm>

#include "arith/dependence.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "schedule/algebra.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// All the code that may run between the ends of the two paths, within one execution of the
/// statement at `depth`, which is on both.
Stmt between(const Stmts& first, const Stmts& second, size_t depth) {
  const size_t shared = shared_depth(first, second);
  for (size_t i = depth; i < shared; ++i) {
    if (first[i].as<For>() || first[i].as<While>()) return first[i];
  }
  const auto* steps = first[shared - 1].as<Seq>();
  if (!steps || shared == first.size() || shared == second.size()) return first[shared - 1];
  const auto [from, to] = std::minmax({std::ranges::find(steps->seq, first[shared]),
                                       std::ranges::find(steps->seq, second[shared])});
  return sequence({from, to + 1});
}

arith::Accesses writes_in(const Stmt& code, const BufferRef& buffer) {
  arith::Accesses writes = arith::accesses_in(code, buffer);
  std::erase_if(writes, [](const arith::Access& access) { return !access.writes; });
  return writes;
}

/// `access` in the last iteration of the loop `var`, which must not be empty.
arith::Access in_last_iteration(arith::Access access, const VarRef& var) {
  const auto loop = std::ranges::find(access.loops, var, &Loop::var);
  if (loop == access.loops.end()) return access;
  const Substitution last{{var, loop->extent - 1}};
  access.loops.erase(loop);
  for (Loop& other : access.loops) other.extent = substitute(other.extent, last);
  for (Exprs* list : {&access.indices, &access.guards}) {
    for (Expr& e : *list) e = substitute(e, last);
  }
  return access;
}

/// Whether the elements of `buffer` that `code` writes are provably disjoint, along some axis, from
/// those that `reader`, a part of `code`, accesses.
bool are_disjoint(const Stmt& code, const Stmt& reader, const BufferRef& buffer,
                  arith::Facts& facts) {
  arith::Accesses reads = arith::accesses_in(code, buffer);
  const arith::Accesses writes = writes_in(code, buffer);
  std::erase_if(reads, [&](const arith::Access& access) { return !access.is_inside(reader); });
  const arith::Box a = arith::hull_of(reads, buffer->shape, facts);
  const arith::Box b = arith::hull_of(writes, buffer->shape, facts);
  for (size_t d = 0; d < buffer->shape.size(); ++d) {
    if (arith::can_prove(le(a.origin[d] + a.extents[d], b.origin[d]) |
                             le(b.origin[d] + b.extents[d], a.origin[d]),
                         facts))
      return true;
  }
  return false;
}

}  // namespace

Definition::Definition(const Tree& tree, std::string_view step, const std::string& name)
    : tree_(tree),
      step_(step),
      path_(tree.path_to(name)),
      outputs_(arith::outputs_of(path_.back())) {
  const Block& b = block();
  arith::Facts facts = facts_at(path_);
  facts.assume(arith::simplify(b.predicate, facts));
  Loops loops;
  Substitution to_loops;
  for (size_t i = 0; i < b.axes.size(); ++i) {
    const Axis& axis = *b.axes[i];
    const Expr extent = substitute(axis.extent, bindings_of(b));
    const Loops around = loops_on(path_);
    const auto is_its_loop = [&](const Loop& loop) {
      return b.bindings[i] == loop.var && same(loop.extent, extent);
    };
    if (axis.role > AxisKind::kReduce ||
        !(std::ranges::any_of(around, is_its_loop) ||
          arith::can_prove(le(0, b.bindings[i]) & lt(b.bindings[i], extent), facts))) {
      refuse(step, "the axis '", axis.var->name, "' of block '", name,
             "' must be spatial or reduce, and stay within its extent: ",
             "move the block before its loops are changed");
    }
    loops.push_back({copy_var(axis.var), substitute(axis.extent, to_loops)});
    to_loops[axis.var] = loops.back().var;
    if (axis.role != AxisKind::kSpatial) continue;
    points_.push_back(loops.back());
    const auto follows_loops = [&](const BufferRef& output) {
      return uses_any(product(output->shape), around);
    };
    if (uses_any(extent, around) || std::ranges::any_of(outputs_, follows_loops)) {
      refuse(step, "the size of block '", name,
             "' changes with the loops around it: leave it in them");
    }
  }
  const BlockRef rebound = with(b, [&](Block& copy) {
    copy.bindings = point_of(loops);
    copy.predicate = bool_constant(true);
  });
  standalone_ = wrap(loops, rebound);

  arith::Facts none;
  for (const BufferRef& buffer : outputs_) {
    const arith::Accesses accesses = arith::accesses_in(standalone_, buffer);
    if (arith::separating_loops(accesses, vars_of(points_), none).size() < points_.size()) {
      refuse(step, "the points of block '", name, "' may share elements of '", buffer->name,
             "': leave it in its loops");
    }
    images_[buffer] =
        arith::image_of(*std::ranges::find_if(accesses, &arith::Access::writes), none);
  }
  if (outputs_.empty() || contains<Return>(standalone_))
    refuse(step, "block '", name, "' defines no buffer: leave it in its loops");
}

Substitution Definition::axes_for(const Exprs& point) const {
  Substitution values;
  for (const AxisRef& axis : block().axes) {
    if (axis->role == AxisKind::kSpatial) values.emplace(axis->var, point[values.size()]);
  }
  return values;
}

Exprs Definition::point_at(const BufferRef& output, const Exprs& indices) const {
  return transformed(points_, [&](const Loop& axis) {
    const Expr value = images_.at(output).iteration(axis.var, indices);
    return has(indices, value) ? value : arith::simplify(value);
  });
}

arith::Accesses Definition::readers() const {
  arith::Accesses others;
  for (const BufferRef& buffer : outputs_) {
    const Stmts allocation = tree_.path_to_allocation(buffer);
    if (allocation.empty()) {
      refuse(step_, "block '", block().name, "' writes the parameter '", buffer->name,
             "', all of which is needed: move it to its producer instead, or cache_write it first");
    }
    const arith::Accesses accesses = arith::accesses_in(tree_.root(), buffer);
    bool is_sole = accesses[0].is_inside(path_.back()) && accesses[0].writes &&
                   (!accesses[0].reads || accesses[0].is_pointer);
    for (const arith::Access& access : accesses) {
      if (access.is_inside(path_.back())) continue;
      is_sole &= !access.writes;
      others.push_back(access);
    }
    if (!is_sole) {
      refuse(step_, "block '", block().name, "' does not define '", buffer->name,
             "' by itself: take this step before decompose_reduction, or on a cache");
    }
    require_only_loops_below(path_, allocation.size());
  }
  return others;
}

void Definition::require_only_loops_below(const Stmts& path, size_t depth) const {
  if (depth >= path.size()) return;
  const auto ancestors = std::span(path).first(path.size() - 1);
  if (are_only_loops_and_scopes(ancestors.subspan(depth))) return;
  refuse(
      step_, "block '", block().name,
      "' would pass into or out of a condition, a binding or another block: keep it within them");
}

void Definition::require_in_scope_at(const Stmts& place, const Allocate* beside) const {
  const std::vector<NodeRef> used = free_items(standalone_);
  for (size_t i = shared_depth(path_, place); i + 1 < path_.size(); ++i) {
    for (const NodeRef& item : definitions(*path_[i])) {
      if (!has(used, item) || has(outputs_, item) || path_[i].get() == beside) continue;
      refuse(
          step_, "block '", block().name, "' uses '",
          item.as<Var>() ? item.as<Var>()->name : item.as<Buffer>()->name,
          "', which exists only inside its present loops: move consumers before their producers");
    }
  }
}

void Definition::require_same_inputs(const Stmts& scope, const Stmts& later) const {
  require_in_scope_at(later);
  const size_t depth = std::min(scope.size(), shared_depth(path_, later));
  const Stmt passed = between(path_, later, depth - 1);
  arith::Facts facts = facts_at(path_prefix(path_, depth));
  for (const BufferRef& buffer : buffers_written(passed)) {
    if (has(outputs_, buffer) || !uses(standalone_, buffer) ||
        are_disjoint(passed, path_.back(), buffer, facts))
      continue;
    refuse(step_, "'", buffer->name, "', which block '", block().name,
           "' reads, may change before its new place: move consumers before their producers");
  }
}

void Definition::require_whole_reduction(size_t depth) const {
  const Block& b = block();
  const Loops steps = reduction_loops_of(b, loops_on(std::span(path_).subspan(depth)));
  const Exprs bindings = reduction_bindings(b);
  Exprs extents;
  for (const AxisRef& axis : b.axes) {
    if (axis->role == AxisKind::kReduce)
      extents.push_back(substitute(axis->extent, bindings_of(b)));
  }
  Exprs guards = conjuncts(b.predicate);
  std::erase_if(guards, [&](const Expr& guard) { return !uses_any(guard, steps); });
  const auto is_loop = [](const Expr& binding, const Loop& loop) { return binding == loop.var; };
  if (guards.empty() && std::ranges::equal(bindings, steps, is_loop) &&
      same(extents, extents_of(steps)))
    return;

  bool is_order_free = bindings.size() == 1 && steps.size() <= 1;
  for_each<Combine>(b.body, [&](const Combine& step) {
    is_order_free |= algebra_of(*step.reducer) == Algebra::kCommutative;
  });
  arith::Facts facts = facts_at(path_);
  const arith::Image image = arith::image_of(bindings, steps, guards, facts);
  Exprs point;
  arith::Facts all;
  for (const Expr& extent : extents) {
    const VarRef coordinate = make_var("k");
    point.emplace_back(coordinate);
    all.assume_range(coordinate, extent);
  }
  const auto is_stepped = [&](const Expr& binding) { return uses_any(binding, steps); };
  if (is_order_free && image.is_exact && image.iterations.size() == steps.size() &&
      is_int(starts_at(b, steps), 1) && std::ranges::none_of(spatial_bindings(b), is_stepped) &&
      arith::can_prove(image.contains(point), all)) {
    return;
  }
  refuse(step_, "the loops of block '", b.name,
         "' may not take its whole reduction in order: move it before they are changed");
}

Expr Definition::domain_condition(size_t depth) const {
  const Loops loops = loops_on(std::span(path_).subspan(depth));
  const Exprs guards = guards_outside(block(), reduction_loops_of(block(), loops));
  if (guards.empty()) return bool_constant(true);
  arith::Facts facts;
  const arith::Image domain = arith::image_of(spatial_bindings(block()), loops, guards, facts);
  Exprs point;
  for (const AxisRef& axis : block().axes) {
    if (axis->role == AxisKind::kReduce) continue;
    facts.assume_range(axis->var, axis->extent);
    point.emplace_back(axis->var);
  }
  if (!domain.is_exact) return bool_constant(true);
  // A condition that uses an outer loop only says which points each of its iterations takes.
  Exprs own = conjuncts(domain.contains(point));
  std::erase_if(
      own, [outer = loops_on(path_)](const Expr& condition) { return uses_any(condition, outer); });
  return unproven(all_of(own), facts);
}

BlockRef Definition::self_contained(size_t depth) const {
  const Expr condition = domain_condition(depth);
  return with(block(), [&](Block& b) {
    if (b.init) b.init = if_then(condition, b.init);
    b.body = if_then(condition, b.body);
  });
}

Expr Definition::defines(const BufferRef& output, const Exprs& indices) const {
  const arith::Image& image = images_.at(output);
  const Exprs element(image.coordinates.begin(), image.coordinates.end());
  arith::Facts facts;
  for (size_t d = 0; d < element.size(); ++d)
    facts.assume_range(image.coordinates[d], output->shape[d]);
  const size_t depth = tree_.path_to_allocation(output).size() - 1;
  const Expr has_point = substitute(domain_condition(depth), axes_at(output, element));
  const Expr is_in_image = image.is_exact ? image.contains(element) : bool_constant(true);
  return image.at(unproven(is_in_image & has_point, facts), indices);
}

ConsumerMove Definition::follow(const Stmts& place) const {
  const std::string& name = block().name;
  const size_t depth = shared_depth(path_, place);
  const Seq* steps =
      depth < place.size() && depth < path_.size() ? place[depth - 1].as<Seq>() : nullptr;
  if (!steps ||
      std::ranges::find(steps->seq, place[depth]) > std::ranges::find(steps->seq, path_[depth])) {
    refuse(step_, "block '", name,
           "' does not come after that place: choose a loop of its producer that it is not yet in");
  }
  require_only_loops_below(path_, depth);
  require_only_loops_below(place, depth);
  require_whole_reduction(depth);
  require_in_scope_at(place);

  ConsumerMove move;
  move.scope = path_prefix(place, depth + 1);
  move.loops = loops_on(std::span(place).subspan(depth));
  const Stmt passed = replaced(between(place, path_, depth - 1), path_.back(), sequence({}));
  const Buffers written_elsewhere = buffers_written(replaced(passed, place.back(), sequence({})));
  for (const BufferRef& buffer : buffers_read(standalone_)) {
    if (has(written_elsewhere, buffer)) {
      refuse(step_, "'", buffer->name, "', which block '", name,
             "' reads, is not ready there: choose a loop that holds or follows all its producers");
    }
    if (has(buffers_written(place.back()), buffer)) move.produced.push_back(buffer);
  }
  for (const BufferRef& buffer : outputs_) {
    if (!uses(passed, buffer) && !contains<Return>(passed)) continue;
    refuse(step_, "'", buffer->name, "' is used before block '", name,
           "' writes it: leave the block where it is");
  }
  if (move.produced.empty())
    refuse(step_, "block '", name,
           "' reads nothing that is written there: choose a loop of its producer");

  arith::Facts facts = facts_at(move.scope);
  Loops own = loops_on(std::span(path_).subspan(depth));
  const Loops reduction = reduction_loops_of(block(), own);
  own = loops_other_than(own, reduction);
  const Exprs guards = guards_outside(block(), reduction);
  move.domain = arith::image_of(spatial_bindings(block()), own, guards, facts);
  if (!move.domain.is_exact || move.domain.iterations.size() < own.size()) {
    refuse(step_, "the loops of block '", name,
           "' may not take each of its points once: move it before they are changed");
  }
  return move;
}

Loops ConsumerMove::revisiting(const BufferRef& buffer) const {
  arith::Facts facts = facts_at(scope);
  const Vars separating =
      arith::separating_loops(writes_in(scope.back(), buffer), vars_of(loops), facts);
  Loops others = loops;
  std::erase_if(others, [&](const Loop& loop) { return has(separating, loop.var); });
  return others;
}

arith::Access Definition::require_covered(const ConsumerMove& move, const BufferRef& buffer,
                                          const std::vector<bool>& exact) const {
  arith::Facts facts = facts_at(move.scope);
  arith::Access write = writes_in(move.scope.back(), buffer)[0];
  for (const Loop& loop : move.revisiting(buffer)) write = in_last_iteration(write, loop.var);
  const arith::Image whole = arith::image_of(write, facts);
  const Exprs point = point_of(points_);
  for (const arith::Access& read : arith::accesses_in(standalone_, buffer)) {
    const arith::Facts::Scope scope(facts);
    facts.assume_ranges(read.loops);
    facts.assume(arith::simplify(move.domain.contains(point), facts));
    Exprs indices = read.indices;
    for (size_t d = 0; d < indices.size(); ++d) {
      if (exact[d] || arith::can_prove(le(0, indices[d]) & lt(indices[d], buffer->shape[d]), facts))
        continue;
      const VarRef any = make_var("any");
      indices[d] = any;
      facts.assume_range(any, buffer->shape[d]);
    }
    if (whole.is_exact && arith::can_prove(whole.contains(indices), facts)) continue;
    refuse(step_, "block '", block().name, "' may read elements of '", buffer->name,
           "' that are not written there: attach the producer to it instead");
  }
  return write;
}

size_t shared_depth(const Stmts& a, const Stmts& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace tenloom::schedule
