// Constants are stored in the order that their reductions read them.
#include <algorithm>

#include "arith/simplify.h"
#include "graph/access.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

Loops loops_used(Loops loops, const Expr& value, const VarRef& except) {
  std::erase_if(loops,
                [&](const Loop& loop) { return loop.var == except || !uses(value, loop.var); });
  return loops;
}

/// What is to be packed of a weight: all of it, unless it decodes a constant that is narrower.
Expr as_stored(const Expr& value) {
  const Load* largest = nullptr;
  for_each<Load>(value, [&](const Load& read) {
    if (!largest || bytes_of(largest->buffer) < bytes_of(read.buffer)) largest = &read;
  });
  return largest && largest->dtype.bytes() < value->dtype.bytes() ? Expr(largest) : value;
}

/// Whether a copy with an element for each point would repeat stored bytes, as it would nibbles.
bool would_grow(const Expr& weight, const Nest& stage) {
  const Expr stored = as_stored(weight);
  return stored != weight && volume(extents_of(loops_used(stage.loops, stored, nullptr))) >
                                 volume(stored.as<Load>()->buffer->shape);
}

Expr with_replaced(const Expr& value, const Expr& part, const Expr& replacement) {
  if (value == part) return replacement;
  return rewrite<Load>(
      value, [&](const Load& read) { return same(part, Expr(&read)) ? replacement : nullptr; });
}

/// With `width` of zero, its last dimension is all of `along`.
Nest packed(Constants& constants, const Nest& stage, Expr& value, const Loop& along,
            int64_t width) {
  const Expr stored = as_stored(value);
  const std::string name = buffers_read(stored)[0]->name + "_packed";
  Loops loops = loops_used(stage.spatial_loops(), stored, along.var);
  const Loops depth = loops_used(stage.reduction_loops(), stored, along.var);
  if (width == 0) {
    loops.insert(loops.end(), depth.begin(), depth.end());
    loops.push_back(along);
    Nest copy = constants.new_stage(name, loops, stored);
    value = with_replaced(value, stored, read_of(copy, loops));
    return copy;
  }
  const Loop panel{copy_var(along.var, "_panel"), arith::simplify(ceil_div(along.extent, width))};
  const Loop lane{copy_var(along.var, "_lane"), index_constant(width)};
  loops.push_back(panel);
  loops.insert(loops.end(), depth.begin(), depth.end());
  loops.push_back(lane);
  const Expr column = panel.var * width + lane.var;
  Nest panels = constants.new_stage(
      name, loops,
      if_then_else(lt(column, along.extent), substitute(stored, {{along.var, column}}), 0),
      std::string(kPanels));
  const Substitution place{{panel.var, along.var / width}, {lane.var, along.var % width}};
  value = with_replaced(value, stored, substitute(read_of(panels, loops), place));
  return panels;
}

/// Gives the stage that packs, if the reduction has constants that are better packed.
std::optional<Nest> pack(Constants& constants, Nest& stage, PanelWidth panel_width) {
  if (auto weighted = Weighted::of(stage, constants)) {
    if (would_grow(weighted->weight, stage) ||
        !uses(as_stored(weighted->weight), weighted->column.var))
      return std::nullopt;
    const int64_t width = panel_width(stage, weighted->column.var);
    // With one row, each result is a dot product.
    const Loops depth = nontrivial(stage.reduction_loops());
    if (width == 0 && (as_stored(weighted->weight).as<Load>() || depth.empty()))
      return std::nullopt;
    Nest packer = packed(constants, stage, weighted->weight,
                         width > 0 ? weighted->column : depth.back(), width);
    weighted->store_in(stage);
    return packer;
  }
  // As the taps of a depthwise convolution, whose lanes are channels.
  const Binary* times = summed_product(stage);
  const Loops spatial = nontrivial(stage.spatial_loops());
  if (!times || spatial.empty() || constants.decide(stage) || !constants.decide(times->b) ||
      !contains<Load>(times->b) || contains<StringImm>(times))
    return std::nullopt;
  Weighted taps{times->b, times->a, spatial.back()};
  const auto is_dense = [&](const Expr& e) {
    return contains<Load>(e) && reads_in(e, stage)[0].has_stride(taps.column.var, 1);
  };
  if (!uses(taps.weight, taps.column.var) || !is_dense(taps.data) || is_dense(taps.weight) ||
      would_grow(taps.weight, stage) ||
      !std::ranges::all_of(extents_of(loops_used(stage.loops, taps.weight, nullptr)), is_constant))
    return std::nullopt;
  Nest packer = packed(constants, stage, taps.weight, taps.column, 0);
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

void pack_constants(Run& run, Constants& constants, PanelWidth panel_width) {
  std::vector<Nest> stages;
  std::unordered_map<BufferRef, Copy> copies;
  for (Nest& stage : run.stages) {
    const auto before = Weighted::of(stage, constants);
    if (auto packer = pack(constants, stage, panel_width)) {
      stages.push_back(std::move(*packer));
      const Expr weight = before ? as_stored(before->weight) : nullptr;
      const Load* read = weight ? weight.as<Load>() : nullptr;
      if (read && reads_all(*read, stage)) {
        copies[read->buffer] = {read->indices, as_stored(summed_product(stage)->b)};
      }
    }
    stages.push_back(std::move(stage));
  }
  const auto rest = std::ranges::stable_partition(
      stages, [&](const Nest& stage) { return constants.decide(stage); });
  for (Nest& stage : rest) {
    if (stage.reduction.empty()) read_copies(stage, copies);
  }
  run.stages = std::move(stages);
}

}  // namespace tenloom::graph
