// The primitives that change the layout of a buffer, or the iteration space of a block.
#include "schedule/layout.h"

#include <set>

#include "arith/image.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "schedule/algebra.h"
#include "schedule/definition.h"
#include "schedule/guards.h"
#include "schedule/new_blocks.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// The image of the points of `shape` under `map`. Refuses `step` unless the map is provably
/// injective, and gives no negative index.
arith::Image image_under(std::string_view step, const std::string& subject, const IndexMap& map,
                         const Exprs& shape, arith::Facts& facts) {
  if (map.from.size() != shape.size()) {
    refuse(step, subject, " has ", shape.size(), " axes: give a map of as many, not of ",
           map.from.size());
  }
  Loops loops;
  for (size_t d = 0; d < shape.size(); ++d) loops.push_back({map.from[d], shape[d]});
  arith::Image image = arith::image_of(map.to, loops, {}, facts);
  const auto is_natural = [&](const Expr& first) { return arith::can_prove(le(0, first), facts); };
  if (!image.is_exact || image.iterations.size() < loops.size() ||
      !std::ranges::all_of(image.box.origin, is_natural)) {
    refuse(step, "the map to ", tuple_text(map.to), " may not give each point of ", subject,
           " a place of its own: ", "build it by splitting, fusing and permuting the axes");
  }
  return image;
}

Exprs shape_around(const arith::Box& box) {
  Exprs shape;
  for (size_t d = 0; d < box.origin.size(); ++d)
    shape.push_back(arith::simplify(box.origin[d] + box.extents[d]));
  return shape;
}

}  // namespace

void Schedule::transform_layout(const BufferRef& buffer, const IndexMap& map, const Expr& padding) {
  constexpr std::string_view kStep = "transform_layout";
  const Stmts allocation = path_to_allocation(buffer);
  for (const Expr& index : map.to) require_in_scope(kStep, index, allocation, map.from);
  arith::Facts facts = facts_at(allocation);
  const arith::Image image =
      image_under(kStep, concat("'", buffer->name, "'"), map, buffer->shape, facts);
  const BufferRef moved = with(*buffer, [&](Buffer& b) { b.shape = shape_around(image.box); });
  const auto move = [&](auto& access) {
    Substitution point;
    for (size_t d = 0; d < map.from.size(); ++d) point[map.from[d]] = access.indices[d];
    access.indices =
        transformed(map.to, [&](const Expr& index) { return substitute(index, point); });
  };
  Stmt body = rewrite<Node>(root(), [&](const Node& node) -> NodeRef {
    const NodeRef n = &node;
    bool is_direct = false;
    for_each_child(node, [&](const Node& child) { is_direct |= &child == buffer.get(); });
    if (!is_direct || n.as<Allocate>()) return nullptr;
    if (n.as<Load>() && !n.as<Load>()->dtype.is_vector()) return with(*n.as<Load>(), move);
    if (n.as<Store>() && !n.as<Store>()->value->dtype.is_vector())
      return with(*n.as<Store>(), move);
    if (n.as<Combine>() && n.as<Combine>()->buffers.size() == 1)
      return with(*n.as<Combine>(), move);
    refuse(kStep, "'", buffer->name,
           "' is passed to a call, used as vectors or reduced together with another buffer: "
           "transform a cache of it");
  });
  body = substitute(body, {{buffer, moved}});
  // Only a caller can see the padding, so it is filled only in a parameter that is written.
  if (padding && allocation.empty() && has(buffers_written(body), moved)) {
    const BlockRef fill =
        pointwise_block(unused_block_name(buffer->name + "_pad"), moved,
                        [&](const Exprs&) { return cast(moved->dtype, padding); });
    const auto is_padding = [&](const Exprs& point) {
      return logical_not(unproven(image.contains(point), facts));
    };
    const Stmt nest = with_new_loops(*fill, whole_box(moved->shape), is_padding, facts, true);
    const auto* scope = body.as<Allocate>();
    body = scope ? allocate(scope->buffers, sequence({scope->body, nest})) : sequence({body, nest});
  }
  replace(root(), body);
  func_ = with(*func_, [&](PrimFunc& f) {
    std::ranges::replace(f.params, NodeRef(buffer), NodeRef(moved));
  });
}

void Schedule::transform_block_layout(const std::string& block, const IndexMap& map) {
  constexpr std::string_view kStep = "transform_block_layout";
  const Definition old(*this, kStep, block);
  Stmts path = old.path();
  while (path.size() > 1 && path[path.size() - 2].as<For>()) path.pop_back();
  const auto nest = Nest::of_stage(path.back());
  const Axes& axes = old.block().axes;
  const Exprs shape = extents_of(axes);
  const auto is_whole = [&](const Expr& binding, const Expr& extent) {
    return same(extent,
                binding.as<Var>() ? nest->extent(downcast<Var>(binding)) : index_constant(1));
  };
  const auto* step = old.block().body.as<Combine>();
  if (!nest || !std::ranges::equal(old.block().bindings, shape, is_whole) ||
      (!nest->reduction.empty() &&
       !(step && algebra_of(*step->reducer) == Algebra::kCommutative))) {
    refuse(kStep, "block '", block,
           "' must have one loop for each axis, and no reduction whose order matters: transform it "
           "before any other step");
  }
  for (const Expr& index : map.to) require_in_scope(kStep, index, path, map.from);
  arith::Facts facts = facts_at(path);
  const arith::Image image = image_under(kStep, concat("block '", block, "'"), map, shape, facts);
  Nest changed{block, {}, {}, {}, nullptr, nullptr};
  Exprs point;
  for (size_t d = 0; d < map.to.size(); ++d) {
    const VarRef loop =
        changed.loops.emplace_back(Loop{make_var(concat("ax", d)), image.box.extents[d]}).var;
    point.push_back(image.box.origin[d] + loop);
    std::set<bool> roles;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (uses(map.to[d], map.from[i])) roles.insert(axes[i]->role == AxisKind::kReduce);
    }
    if (roles.size() > 1)
      refuse(kStep, map.to[d], " mixes spatial and reduction axes of block '", block,
             "': map them apart");
    if (roles.contains(true)) changed.reduction.push_back(loop);
  }
  facts.assume_ranges(changed.loops);
  Substitution values;
  for (size_t i = 0; i < axes.size(); ++i)
    values[axes[i]->var] = arith::simplify(image.iteration(map.from[i], point), facts);
  changed.guards = conjuncts(unproven(image.contains(point), facts));
  changed.init = substitute(old.block().init, values);
  changed.body = substitute(old.block().body, values);
  // Guards on reduction loops go into the body, so that they stay with the block if it is moved.
  const Expr is_valid_step = take_guards_using(changed.guards, changed.reduction_loops());
  changed.body = if_then(is_valid_step, changed.body);
  replace(path.back(), changed.to_stmt());
}

PrimFuncRef permute_parameters(const PrimFuncRef& func, const std::vector<AxisOrder>& orders) {
  return with(*func, [&](PrimFunc& permuted) {
    for (size_t i = 0; i < orders.size(); ++i) {
      if (orders[i].empty()) continue;
      const BufferRef before = func->params[i].as<Buffer>();
      const auto reordered = [&](const Exprs& items) {
        return transformed(orders[i], [&](int d) { return items[d]; });
      };
      const BufferRef after = with(*before, [&](Buffer& b) { b.shape = reordered(b.shape); });
      permuted.params[i] = after;
      permuted.body = rewrite<Load>(permuted.body, [&](const Load& read) {
        return read.buffer == before && !read.dtype.is_vector()
                   ? load(after, reordered(read.indices))
                   : nullptr;
      });
      if (uses(permuted.body, before)) {
        fail(ErrorKind::kSchedule, "the layout of '", before->name,
             "' cannot change, since it is written, read as vectors or passed to a call");
      }
    }
  });
}

}  // namespace tenloom::schedule
