// Recognizes the convolutions to which Winograd's algorithm applies.
#pragma once

#include "graph/constants.h"

namespace tenloom::graph {

/// A float32 convolution with constant 3 x 3 filters and a stride of 1.
///
///     for images, pixels, column: for taps, channels:
///       out += data[images, pixels + taps, channels] * weight[column, taps, channels]
struct Convolution {
  static constexpr int64_t kTaps = 3;

  Weighted operands;
  ir::Loops images;    // The other spatial loops, such as the batch.
  ir::Loops pixels;    // The output's height and width.
  ir::Loops taps;      // The filter's height and width, in the order of `pixels`.
  ir::Loops channels;  // The other reduction loops.

  static std::optional<Convolution> of(const Nest& stage, const Constants& constants);

  ir::Loops column() const { return {operands.column}; }
  /// Loops over the squares of `size` x `size` pixels that cover the result.
  ir::Loops tiles(int64_t size) const;
  /// The pixel loops, extended over every input pixel that those tiles read.
  ir::Loops input_pixels(int64_t size) const;
  /// The input at the point of `input_pixels`, which is zero where no window reads it.
  ir::Expr input() const;
};

}  // namespace tenloom::graph
