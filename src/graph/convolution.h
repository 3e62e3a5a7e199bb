#pragma once

#include "graph/constants.h"

namespace tenloom::graph {

/// A float32 weighted sum over windows of 3 x 3 that move by one.
struct Convolution {
  static constexpr int64_t kTaps = 3;

  Weighted operands;
  ir::Loops images, pixels, taps, channels;

  static std::optional<Convolution> of(const Nest& stage, const Constants& constants);

  ir::Loops column() const { return {operands.column}; }
  /// Loops over the squares of `size` x `size` pixels that cover the result.
  ir::Loops tiles(int64_t size) const;
  /// The pixel loops, widened to all that the windows of those tiles reach.
  ir::Loops input_pixels(int64_t size) const;
  /// The input at the point of `input_pixels`, which is zero where no window reads it.
  ir::Expr input() const;
};

}  // namespace tenloom::graph
