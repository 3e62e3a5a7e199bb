// A tile of a convolution skips the taps that read nothing but the zeros around its input. Those
// are a third of a small transposed convolution in three dimensions.
#pragma once

#include "autoschedule/contraction.h"

namespace tenloom::autoschedule {

struct Margins {
  schedule::Nest pad;
  /// Zero times an infinity is not zero, so nothing is skipped unless the weights pass this.
  schedule::Nest check;

  /// Nothing unless a stage of the run pads the stage's rows, and skipping pays for the check.
  static std::optional<Margins> of(const schedule::Nest& stage, const ContractionPlan& plan,
                                   const graph::Run& run, const Machine& machine);
  /// `tiles` is the stage, scheduled. The check must have run.
  ir::Stmt skipped_in(const ir::Stmt& tiles) const;
};

}  // namespace tenloom::autoschedule
