// The cost model for fusion: the cycles of a chain of stages in tiles, against those of the whole
// stages in turn. Tiles keep temporaries in a nearer cache. They pay for that by recomputing their
// overlaps, by packing operands again for each tile, and by shorter contiguous reads.
#pragma once

#include "autoschedule/offers.h"

namespace tenloom::autoschedule {

/// The stages of a chain: either whole, or their parts in one of `count` tiles.
struct Chained {
  std::vector<const Offers*> stages;
  double count = 1;
};

/// The cycles on one core, with the chain in tiles (`fused`) and as whole stages (`apart`).
struct FusionCosts {
  double fused = 0;
  double apart = 0;

  static FusionCosts of(const Chained& tiles, const Chained& wholes, const ir::Buffers& temporaries,
                        const Machine& machine);
  double gain() const { return apart - fused; }
};

}  // namespace tenloom::autoschedule
