// Constants are stored in the order that their reductions read them.
#include <algorithm>

#include "arith/simplify.h"
#include "autoschedule/access.h"
#include "autoschedule/panels.h"
#include "driver/model/network.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::driver {

using namespace ir;

namespace {

Loops loops_used(Loops loops, const Expr& value, const VarRef& except) {
  std::erase_if(loops,
                [&](const Loop& loop) { return loop.var == except || !uses(value, loop.var); });
  return loops;
}

/// A weight of 16 bits that is worked in float32 is stored in 16.
Expr as_stored(const Expr& value) {
  const auto* conversion = value.as<Cast>();
  const bool widens = conversion && conversion->value->dtype.is_float() &&
                      conversion->value->dtype.bits < value->dtype.bits;
  return widens ? conversion->value : value;
}

/// With `width` of zero, its last dimension is all of `along`.
Nest packed(Network& network, const Nest& stage, Expr& value, const Loop& along, int64_t width) {
  const std::string name = buffers_read(value)[0]->name + "_packed";
  Loops loops = loops_used(stage.spatial_loops(), value, along.var);
  const Loops depth = loops_used(stage.reduction_loops(), value, along.var);
  if (width == 0) {
    loops.insert(loops.end(), depth.begin(), depth.end());
    loops.push_back(along);
    Nest copy = network.new_stage(name, loops, as_stored(value));
    value = cast(value->dtype, Network::read_of(copy, loops));
    return copy;
  }
  const Loop panel{copy_var(along.var, "_panel"), arith::simplify(ceil_div(along.extent, width))};
  const Loop lane{copy_var(along.var, "_lane"), index_constant(width)};
  loops.push_back(panel);
  loops.insert(loops.end(), depth.begin(), depth.end());
  loops.push_back(lane);
  const Expr column = panel.var * width + lane.var;
  Nest panels =
      network.new_stage(name, loops,
                        if_then_else(lt(column, along.extent),
                                     substitute(as_stored(value), {{along.var, column}}), 0),
                        std::string(autoschedule::kPanels));
  value = substitute(cast(value->dtype, Network::read_of(panels, loops)),
                     {{panel.var, along.var / width}, {lane.var, along.var % width}});
  return panels;
}

/// Gives the stage that packs, if the reduction has constants that are better packed.
std::optional<Nest> pack(Network& network, Nest& stage, const autoschedule::Machine& machine) {
  if (auto weighted = Weighted::of(stage, network)) {
    const int64_t width = autoschedule::panel_width(stage, weighted->column.var, machine);
    // With one row, each result is a dot product.
    const Loops depth = nontrivial(stage.reduction_loops());
    if (width == 0 && (as_stored(weighted->weight).as<Load>() || depth.empty()))
      return std::nullopt;
    Nest packer = packed(network, stage, weighted->weight,
                         width > 0 ? weighted->column : depth.back(), width);
    weighted->store_in(stage);
    return packer;
  }
  // As the taps of a depthwise convolution, whose lanes are channels.
  const auto* step = stage.body.as<Combine>();
  const Binary* times = step ? as_binary(step->values[0], BinaryOp::kMul) : nullptr;
  const Loops spatial = nontrivial(stage.spatial_loops());
  if (!times || spatial.empty() || network.is_constant(stage) || !network.is_constant(times->b) ||
      !contains<Load>(times->b) || contains<StringImm>(times))
    return std::nullopt;
  Weighted taps{times->b, times->a, spatial.back()};
  const auto is_dense = [&](const Expr& e) {
    return contains<Load>(e) && autoschedule::reads_in(e, stage)[0].has_stride(taps.column.var, 1);
  };
  if (!uses(taps.weight, taps.column.var) || !is_dense(taps.data) || is_dense(taps.weight) ||
      !std::ranges::all_of(extents_of(loops_used(stage.loops, taps.weight, nullptr)), is_constant))
    return std::nullopt;
  Nest packer = packed(network, stage, taps.weight, taps.column, 0);
  taps.store_in(stage);
  return packer;
}

/// How a packed copy gives any element of a weight.
struct Copy {
  Exprs point;
  Expr element;
};

/// Whether each subscript is a loop of its own, over all of its axis.
bool reads_all(const Load& read, const Nest& stage) {
  return std::ranges::equal(read.indices, read.buffer->shape,
                            [&](const Expr& index, const Expr& extent) {
                              const auto loop = std::ranges::find(stage.loops, index, &Loop::var);
                              return loop != stage.loops.end() && same(loop->extent, extent) &&
                                     std::ranges::count(read.indices, index) == 1;
                            });
}

/// So that a table of embeddings which is also a layer's weight is kept once.
void read_copies(Nest& stage, const std::unordered_map<BufferRef, Copy>& copies) {
  stage.body = rewrite<Load>(stage.body, [&](const Load& read) -> Expr {
    const auto found = copies.find(read.buffer);
    if (found == copies.end()) return nullptr;
    Substitution point;
    for (size_t d = 0; d < read.indices.size(); ++d)
      point[found->second.point[d]] = read.indices[d];
    return substitute(found->second.element, point);
  });
}

}  // namespace

void pack_constants(Network& network, const autoschedule::Machine& machine) {
  std::vector<Nest> stages;
  std::unordered_map<BufferRef, Copy> copies;
  for (Nest& stage : network.graph.stages) {
    const auto before = Weighted::of(stage, network);
    if (auto packer = pack(network, stage, machine)) {
      stages.push_back(std::move(*packer));
      const Expr weight = before ? as_stored(before->weight) : nullptr;
      const Load* read = weight ? weight.as<Load>() : nullptr;
      if (read && reads_all(*read, stage)) {
        const Expr copy = as_binary(stage.body.as<Combine>()->values[0], BinaryOp::kMul)->b;
        copies[read->buffer] = {read->indices, as_stored(copy)};
      }
    }
    stages.push_back(std::move(stage));
  }
  const auto rest = std::ranges::stable_partition(
      stages, [&](const Nest& stage) { return network.is_constant(stage); });
  for (Nest& stage : rest) {
    if (stage.reduction.empty()) read_copies(stage, copies);
  }
  network.graph.stages = std::move(stages);
}

}  // namespace tenloom::driver
