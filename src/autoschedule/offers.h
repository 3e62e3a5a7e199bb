// The strategies that apply to a stage each offer a plan and its cycles, and the least wins.
#pragma once

#include "autoschedule/contraction.h"
#include "autoschedule/reduction.h"

namespace tenloom::autoschedule {

struct Offers {
  schedule::Nest stage;
  schedule::Nest grouped;  // The stage as the contraction sees it.
  std::optional<ContractionPlan> contraction;
  /// Planned only if there is a contraction to compare it with, whose operands are not packed yet.
  std::optional<ReductionPlan> reduction;

  static Offers of(const schedule::Nest& stage, const Machine& machine);
  bool contraction_wins() const {
    return contraction && (!reduction || contraction->cycles <= reduction->cycles);
  }
  /// The winning plan's cycles on one core, without the memory traffic that every plan has.
  double cycles(const Machine& machine) const;
};

}  // namespace tenloom::autoschedule
