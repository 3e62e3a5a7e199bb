// Infers the region of a tensorized loop, and restates a stage's body in an intrinsic's terms.
#include "te/tensorize_region.h"

#include <algorithm>

#include "arith/hull.h"
#include "ir/build.h"
#include "schedule/tree.h"

namespace tenloom::te::graph {

using namespace ir;
using schedule::refuse;

namespace {

constexpr std::string_view kStep = "tensorize";

const Range& range_in(const AxisRanges& ranges, const AxisRef& axis) {
  const auto found = std::ranges::find(ranges, axis, &AxisRanges::value_type::first);
  if (found == ranges.end())
    refuse(kStep, "the map has no range for '", axis->var->name,
           "': infer the bounds of this schedule");
  return found->second;
}

/// How many of `ranges` come before the last `rank`. They must be single points.
size_t surplus_of(const std::vector<Range>& ranges, size_t rank, const std::string& name) {
  const auto is_point = [](const Range& range) { return is_int(range.extent, 1); };
  if (ranges.size() < rank ||
      !std::all_of(ranges.begin(), ranges.end() - static_cast<ptrdiff_t>(rank), is_point)) {
    refuse(kStep, "the region of '", name, "' does not have the intrinsic's ", rank,
           " dimensions: choose another loop");
  }
  return ranges.size() - rank;
}

}  // namespace

Region tensorize_region(const Stage& stage, const AxisRanges& bounds) {
  const auto first = std::ranges::find_if(stage.leaves, [&](const AxisRef& leaf) {
    return stage.marks.contains(leaf) && stage.marks.at(leaf).intrinsic;
  });
  if (first == stage.leaves.end())
    refuse(kStep, "stage '", stage.op->name, "' has no tensorized loop: tensorize one first");
  Substitution values =
      stage.in_leaves([&](const AxisRef& axis) { return range_in(bounds, axis); }).first;
  Twins twins;
  arith::Access model;
  Substitution from_zero;
  for (auto leaf = first; leaf != stage.leaves.end(); ++leaf) {
    const Range& range = range_in(bounds, *leaf);
    const VarRef step = copy_var((*leaf)->var);
    from_zero[(*leaf)->var] = cast(step->dtype, range.min + step);
    model.loops.push_back({downcast<Var>(twins.to_index(step)), twins.to_index(range.extent)});
  }
  const auto hull = [&](const std::vector<Exprs>& points) {
    const arith::Accesses accesses = transformed(points, [&](const Exprs& point) {
      arith::Access access = model;
      access.indices = transformed(point, [&](const Expr& e) {
        return twins.to_index(substitute(substitute(e, values), from_zero));
      });
      return access;
    });
    arith::Facts facts;
    const arith::Box box =
        arith::hull_of(accesses, Exprs(points[0].size(), index_constant(INT32_MAX)), facts);
    std::vector<Range> ranges(box.origin.size());
    for (size_t d = 0; d < ranges.size(); ++d)
      ranges[d] = {twins.to_user(box.origin[d]), twins.to_user(box.extents[d])};
    return ranges;
  };

  Region region;
  for (const AxisRef& root : stage.roots()) region.axes.emplace_back(root, hull({{root->var}})[0]);
  for (const TensorRef& input : inputs_of(*stage.op)) {
    std::vector<Exprs> reads;
    for_each<TensorRead>(stage.op, [&](const TensorRead& read) {
      if (is_same_tensor(*read.producer, *input)) reads.push_back(read.indices);
    });
    region.inputs.emplace_back(input, hull(reads));
  }
  return region;
}

Exprs restate_body(const Stage& stage, const Region& region, const ComputeOp& intrinsic) {
  const auto* formula = stage.op.as<ComputeOp>();
  const Tensors inputs = inputs_of(*stage.op);
  const Tensors intrinsic_inputs = inputs_of(intrinsic);
  const auto* reduction = formula ? formula->body[0].as<Reduce>() : nullptr;
  const auto* intrinsic_reduction = intrinsic.body[0].as<Reduce>();
  if (!formula || inputs.size() != intrinsic_inputs.size()) {
    refuse(kStep, "stage '", stage.op->name, "' has ", inputs.size(), " inputs, and the intrinsic ",
           intrinsic_inputs.size(), ": choose one that fits");
  }
  Substitution values;
  const auto pair_axes = [&](const Axes& axes, const Axes& counterpart) {
    const auto ranges =
        transformed(axes, [&](const AxisRef& axis) { return range_in(region.axes, axis); });
    const size_t surplus = surplus_of(ranges, counterpart.size(), formula->name);
    for (size_t d = 0; d < axes.size(); ++d) {
      values[axes[d]->var] =
          cast(axes[d]->var->dtype,
               d < surplus ? ranges[d].min : counterpart[d - surplus]->var + ranges[d].min);
    }
  };
  const Axes intrinsic_steps = intrinsic_reduction ? intrinsic_reduction->axis : Axes{};
  pair_axes(formula->axis, intrinsic.axis);
  pair_axes(reduction ? reduction->axis : Axes{}, intrinsic_steps);

  return transformed(formula->body, [&](Expr value) {
    if (value.as<Reduce>())
      value = with(*value.as<Reduce>(), [&](Reduce& r) { r.axis = intrinsic_steps; });
    value = rewrite<TensorRead>(substitute(value, values), [&](const TensorRead& element) {
      const auto is_producer = [&](const TensorRef& tensor) {
        return is_same_tensor(*tensor, *element.producer);
      };
      const TensorRef& counterpart =
          intrinsic_inputs[std::ranges::find_if(inputs, is_producer) - inputs.begin()];
      const auto box = std::ranges::find_if(
          region.inputs, [&](const auto& input) { return is_producer(input.first); });
      if (box == region.inputs.end() || box->second.size() != element.indices.size()) {
        refuse(kStep, "the map has no region for '", element.producer->op->name,
               "': infer the region of this stage");
      }
      Exprs indices;
      for (size_t d =
               surplus_of(box->second, counterpart->shape.size(), element.producer->op->name);
           d < box->second.size(); ++d) {
        indices.push_back(element.indices[d] - box->second[d].min);
      }
      return read(counterpart, indices);
    });
    return simplified(value, {});
  });
}

}  // namespace tenloom::te::graph
