// Winograd's transforms mix all the pixels of a tile, so each output's error is in proportion to
// the whole tile and not to its own window. A NaN, an infinity or a huge marker would spread. Tiles
// that hold such an outlier are found at each call, and computed directly.
//
//     energy[pixel] = the sum over channels of (input * the channel's largest weight)^2
//     a tile is balanced if its energy is at most kMostEnergyRatio times that of each window in it
//     direct[tile]  = the plain sum, in the tiles that are not balanced
#pragma once

#include "graph/convolution.h"

namespace tenloom::graph {

struct Outliers {
  std::vector<Nest> stages;
  /// In terms of the convolution's loops: whether an output's tile is balanced, and the output's
  /// value if it is not.
  ir::Expr is_balanced;
  ir::Expr direct;
};

/// For tiles of `size` x `size` outputs.
Outliers find_outliers(Constants& constants, const std::string& name,
                       const Convolution& convolution, int64_t size);

}  // namespace tenloom::graph
