// What a chain of stages takes in tiles, and as whole stages in turn. Tiles keep temporaries in a
// nearer cache. They pay with work on their overlaps, with operands that each packs again, and with
// reads in shorter runs.
#pragma once

#include "autoschedule/offers.h"

namespace tenloom::autoschedule {

/// The stages of a chain, or their parts in one of `count` tiles.
struct Chained {
  std::vector<const Offers*> stages;
  double count = 1;
};

/// In cycles on one core.
struct FusionCosts {
  double fused = 0;
  double apart = 0;

  static FusionCosts of(const Chained& tiles, const Chained& wholes, const ir::Buffers& temporaries,
                        const Machine& machine);
  double gain() const { return apart - fused; }
};

}  // namespace tenloom::autoschedule
