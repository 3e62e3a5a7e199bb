#include "autoschedule/offers.h"

#include "autoschedule/map.h"
#include "autoschedule/panels.h"
#include "autoschedule/stage.h"

namespace tenloom::autoschedule {

Offers Offers::of(const schedule::Nest& stage, const Machine& machine) {
  // A tile needs none of a producer that it reads only under a condition which never holds.
  if (has_empty_loop(stage)) return {stage, stage, std::nullopt, std::nullopt};
  Offers offers{stage, as_contraction(stage), std::nullopt, std::nullopt};
  offers.contraction = plan_contraction(offers.grouped, machine);
  if (!offers.contraction || panels_in(stage.body)) return offers;
  offers.reduction = plan_reduction(stage, machine);
  if (offers.contraction_wins()) return offers;
  // Short loops may fuse into a long one that suits a contraction better. Finding that out takes
  // time, so it is tried only where the contraction would lose.
  if (const auto merged = plan_contraction(with_merged_loops(offers.grouped), machine))
    offers.contraction->cycles = merged->cycles;
  return offers;
}

double Offers::cycles(const Machine& machine) const {
  if (has_empty_loop(stage)) return 0;
  if (contraction && contraction_wins()) return contraction->cycles;
  if (reduction) return reduction->cycles;
  return stage.reduction.empty() ? plan_map(stage, machine).cycles
                                 : plan_reduction(stage, machine).cycles;
}

}  // namespace tenloom::autoschedule
