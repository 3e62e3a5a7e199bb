// Packs constants, once, into the order in which their reductions read them. A contraction's
// weights become panels of `w` columns.
//
//     for i, j, k: C[i, j] += A[i, k] * W[j, k]
//
//     ->   for p, k, l: P[p, k, l] = W[p * w + l, k]                    (at load)
//          for i, j, k: C[i, j] += A[i, k] * P[j // w, k, j % w]
#include <algorithm>

#include "arith/image.h"
#include "arith/simplify.h"
#include "graph/access.h"
#include "graph/factors.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

Loops other_loops_used(Loops loops, const Expr& value, const VarRef& except) {
  std::erase_if(loops, [&](const Loop& loop) { return loop.var == except; });
  return loops_used(std::move(loops), value);
}

/// Adds to `parts` each maximal subexpression of `e` that uses the loop, loads something and is
/// `wanted`, without duplicates.
void collect_parts(const Expr& e, const VarRef& loop, FunctionRef<bool(const Expr&)> wanted,
                   Exprs& parts) {
  if (!uses(e, loop) || !contains<Load>(e)) return;
  if (wanted(e)) {
    if (std::ranges::none_of(parts, [&](const Expr& known) { return same(known, e); }))
      parts.push_back(e);
  } else if (!e.as<Load>() && !e.as<Let>() && !as_call(e, Intrinsic::kIfThenElse)) {
    for_each_child(*e, [&](const Node& child) {
      collect_parts(static_cast<const ExprNode*>(&child), loop, wanted, parts);
    });
  }
}

/// The bytes of packed copies of `parts`, each with one element for each point of the loops that it
/// uses.
double copied_bytes(const Exprs& parts, const Nest& stage) {
  double bytes = 0;
  for (const Expr& part : parts) {
    bytes += volume(extents_of(loops_used(stage.loops, part))) *
             static_cast<double>(part->dtype.bytes());
  }
  return bytes;
}

/// The constant subexpressions to pack along a loop: the weights, or the loads that they are
/// decoded from if those take fewer bytes. Empty if packing would make encoded weights grow.
Exprs stored_parts(const Nest& stage, const VarRef& along, const Constants& constants) {
  Exprs weights;
  collect_parts(
      stage.body.as<Combine>()->values[0], along,
      [&](const Expr& e) { return constants.is_constant(e); }, weights);
  Exprs reads;
  Buffers sources;
  bool is_encoded = false;
  for (const Expr& weight : weights) {
    // A read under a condition may be safe only there.
    const auto is_whole = [](const Expr& e) {
      return e.as<Load>() || e.as<Let>() || as_call(e, Intrinsic::kIfThenElse);
    };
    collect_parts(weight, along, is_whole, reads);
    for (const BufferRef& source : buffers_read(weight)) {
      if (!has(sources, source)) sources.push_back(source);
      is_encoded |= source->dtype != weight->dtype || !weight->dtype.is_float();
    }
  }
  const Exprs& parts = copied_bytes(weights, stage) <= copied_bytes(reads, stage) ? weights : reads;
  double stored = 0;
  for (const BufferRef& source : sources) stored += bytes_of(source);
  return is_encoded && copied_bytes(parts, stage) > stored ? Exprs{} : parts;
}

/// A packed copy of `part`, a constant subexpression of a reduction, and the stage that fills it.
struct Packed {
  Nest packer;
  Expr part;
  Expr read;  // The load that replaces `part`.
};

/// Packs `part` into panels of `width` iterations of `along`. With a `width` of zero there are no
/// panels, and `along` is the last dimension.
Packed packed(Constants& constants, const Nest& stage, const Expr& part, const Loop& along,
              int64_t width) {
  const std::string name = buffers_read(part)[0]->name + "_packed";
  Loops loops = other_loops_used(stage.spatial_loops(), part, along.var);
  const Loops depth = other_loops_used(stage.reduction_loops(), part, along.var);
  if (width == 0) {
    loops.insert(loops.end(), depth.begin(), depth.end());
    loops.push_back(along);
    const Nest copy = constants.new_stage(name, loops, part);
    return {copy, part, read_of(copy, loops)};
  }
  const Loop panel{copy_var(along.var, "_panel"), arith::simplify(ceil_div(along.extent, width))};
  const Loop lane{copy_var(along.var, "_lane"), index_constant(width)};
  loops.push_back(panel);
  loops.insert(loops.end(), depth.begin(), depth.end());
  loops.push_back(lane);
  const Expr column = panel.var * width + lane.var;
  const Nest panels = constants.new_stage(
      name, loops,
      if_then_else(lt(column, along.extent), substitute(part, {{along.var, column}}), 0),
      std::string(kPanels));
  const Substitution place{{panel.var, along.var / width}, {lane.var, along.var % width}};
  return {panels, part, substitute(read_of(panels, loops), place)};
}

/// Packs the weights of a sum in which they have a loop of their own, `column`.
std::vector<Packed> pack_columns(Constants& constants, Nest& stage, const Loop& column,
                                 PanelWidth panel_width) {
  const std::optional<int64_t> first_width = panel_width(stage, stage, column.var);
  if (!first_width) return {};
  int64_t width = *first_width;
  if (width == 0) {
    // The stage is no contraction: it has one row, and each result is a dot product. Only a weight
    // that is more than a load is stored, contiguous along the reduction.
    const Loops depth = nontrivial(stage.reduction_loops());
    const Exprs parts = stored_parts(stage, column.var, constants);
    if (depth.empty() || parts.size() != 1 || parts[0].as<Load>()) return {};
    return {packed(constants, stage, parts[0], depth.back(), 0)};
  }
  arith::Facts facts = stage.facts();
  stage.body = with(*stage.body.as<Combine>(), [&](Combine& step) {
    step.values[0] = with_exact_indices(step.values[0], facts);
  });
  const size_t loops = stage.loops.size();
  split_by_divisors(stage, [&](const Loop& loop) { return stage.reduces(loop.var); });
  if (stage.loops.size() > loops) width = panel_width(stage, stage, column.var).value_or(0);
  return transformed(
      width > 0 ? stored_parts(stage, column.var, constants) : Exprs{},
      [&](const Expr& part) { return packed(constants, stage, part, column, width); });
}

/// Packs the filters of a depthwise convolution with the channels last, since those are its vector
/// lanes.
std::vector<Packed> pack_taps(Constants& constants, const Nest& stage) {
  const auto times = summed_product(stage);
  const Loops spatial = nontrivial(stage.spatial_loops());
  if (!times || spatial.empty() || constants.is_constant(stage) ||
      !constants.is_constant(times->b) || has_runtime_check(stage.body))
    return {};
  const Loop& channel = spatial.back();
  const auto is_dense = [&](const Expr& e) {
    return contains<Load>(e) && reads_in(e, stage)[0].has_stride(channel.var, 1);
  };
  Exprs parts = is_dense(times->a) ? stored_parts(stage, channel.var, constants) : Exprs{};
  std::erase_if(parts, [&](const Expr& part) {
    return is_dense(part) ||
           !std::ranges::all_of(extents_of(loops_used(stage.loops, part)), is_constant);
  });
  return transformed(parts,
                     [&](const Expr& part) { return packed(constants, stage, part, channel, 0); });
}

/// The formula that reads any element of `buffer` from its packed parts. Nothing unless they cover
/// all of it, interleaved along the last axis: of n parts, each has the elements of one remainder
/// modulo n, its *phase*.
std::optional<Copy> copy_of(const BufferRef& buffer, std::vector<Packed> parts, const Nest& stage) {
  std::erase_if(parts, [&](const Packed& p) {
    return !p.part.as<Load>() || p.part.as<Load>()->buffer != buffer;
  });
  if (parts.empty() || buffer->shape.empty()) return std::nullopt;
  const int64_t phases = std::ssize(parts);
  const Loops loops = transformed(
      buffer->shape, [](const Expr& extent) { return Loop{make_var("element", kIndex), extent}; });
  Exprs point = point_of(loops);
  point.back() = point.back() / phases;
  arith::Facts facts = stage.facts();
  Exprs by_phase(phases);
  for (const Packed& packed : parts) {
    Exprs indices = packed.part.as<Load>()->indices;
    const auto phase = as_int(arith::simplify(indices.back() % phases, facts));
    indices.back() = arith::simplify(indices.back() / phases, facts);
    const Loops own = loops_used(stage.loops, packed.part);
    arith::Facts outside;
    const arith::Image image = arith::image_of(indices, own, {}, outside);
    outside.assume_ranges(loops);
    if (!phase || !image.is_exact || !arith::can_prove(image.contains(point), outside))
      return std::nullopt;
    Substitution iteration;
    for (const Loop& loop : own) {
      const Expr value = image.iteration(loop.var, point);
      if (!value) return std::nullopt;
      iteration[loop.var] = value;
    }
    by_phase[*phase] = substitute(packed.read, iteration);
  }
  if (!std::ranges::all_of(by_phase, [](const Expr& e) { return static_cast<bool>(e); }))
    return std::nullopt;
  Expr element = by_phase.back();
  for (int64_t phase = phases - 2; phase >= 0; --phase)
    element = if_then_else(eq(loops.back().var % phases, phase), by_phase[phase], element);
  return Copy{loops, load(buffer, point_of(loops)), element};
}

}  // namespace

void pack_constants(Run& run, Constants& constants, PanelWidth panel_width, Copies& copies) {
  std::vector<Nest> stages;
  for (Nest& stage : run.stages) {
    const auto weighted = Weighted::of(stage, constants);
    const std::vector<Packed> parts =
        weighted ? pack_columns(constants, stage, weighted->column, panel_width)
                 : pack_taps(constants, stage);
    for (const BufferRef& table : buffers_read(stage.body)) {
      if (auto copy = copy_of(table, parts, stage)) copies.push_back(std::move(*copy));
    }
    for (const Packed& copy : parts) {
      stages.push_back(copy.packer);
      replace_in_body(stage, copy.part, copy.read);
    }
    stages.push_back(std::move(stage));
  }
  // The stages that run at load go first, so that they do not stand between stages that could fuse.
  std::ranges::stable_partition(
      stages, [&](const Nest& stage) { return constants.is_loaded(result_of(stage)); });
  run.stages = std::move(stages);
}

}  // namespace tenloom::graph
