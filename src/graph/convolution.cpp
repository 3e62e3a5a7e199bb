#include "graph/convolution.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// The reduction loop of extent 3 that the subscripts of `read` use only as `pixel + tap`.
std::optional<Loop> tap_added_to(const Loop& pixel, const Load& read, const Nest& stage) {
  for (const Loop& tap : stage.reduction_loops()) {
    const auto is_of_sum = [&](const Expr& index) {
      return !uses(arith::simplify(substitute(index, {{pixel.var, pixel.var - tap.var}})), tap.var);
    };
    if (is_int(tap.extent, Convolution::kTaps) && uses(&read, tap.var) &&
        std::ranges::all_of(read.indices, is_of_sum))
      return tap;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Convolution> Convolution::of(const Nest& stage, const Constants& constants) {
  const auto weighted = Weighted::of(stage, constants);
  const auto* read = weighted ? weighted->data.as<Load>() : nullptr;
  // Trainable weights would have to be transformed at each call, and gradients are full of
  // outliers.
  if (!read || read->dtype != kFloat32 || constants.reads_trained(weighted->weight) ||
      !same(stage.init.as<Store>()->value, constant(kFloat32, 0)))
    return std::nullopt;
  Convolution found{*weighted, {}, {}, {}, {}};
  for (const Loop& loop : stage.spatial_loops()) {
    if (loop.var == weighted->column.var) continue;
    if (uses(weighted->weight, loop.var)) return std::nullopt;
    const auto tap = tap_added_to(loop, *read, stage);
    if (tap) found.taps.push_back(*tap);
    (tap ? found.pixels : found.images).push_back(loop);
  }
  found.channels = stage.reduction_loops();
  std::erase_if(found.channels,
                [&](const Loop& loop) { return has(vars_of(found.taps), loop.var); });
  if (found.pixels.size() != 2 || !std::ranges::all_of(extents_of(found.pixels), is_constant))
    return std::nullopt;
  return found;
}

Loops Convolution::tiles(int64_t size) const {
  return transformed(pixels, [&](const Loop& pixel) {
    return Loop{copy_var(pixel.var, "_tile"), ceil_div(pixel.extent, size)};
  });
}

Loops Convolution::input_pixels(int64_t size) const {
  return transformed(pixels, [&](const Loop& pixel) {
    return Loop{pixel.var, ceil_div(pixel.extent, size) * size + (kTaps - 1)};
  });
}

Expr Convolution::input() const {
  const Expr zero = index_constant(0);
  const Expr is_read =
      all_of(transformed(pixels, [](const Loop& l) { return lt(l.var, l.extent + (kTaps - 1)); }));
  return if_then_else(is_read,
                      substitute(operands.data, {{taps[0].var, zero}, {taps[1].var, zero}}), 0);
}

}  // namespace tenloom::graph
