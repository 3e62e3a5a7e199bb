// Lets a convolution's tile skip the taps that read nothing but zero padding. Those are a third of
// the taps of a small transposed convolution in three dimensions.
//
//     for y: for r: C[y] += Pad[y + r] * W[r]
//     ->   for y: for r: if y + r is inside the padding's source, or W is not finite: C[y] += ...
#pragma once

#include "autoschedule/contraction.h"

namespace tenloom::autoschedule {

struct Margins {
  schedule::Nest pad;  // The stage that pads the input.
  /// The stage that checks that the weights are finite. Nothing is skipped otherwise, since zero
  /// times an infinity is not zero.
  schedule::Nest check;

  /// Nothing unless a stage of the run pads the stage's rows, and skipping pays for the check.
  static std::optional<Margins> of(const schedule::Nest& stage, const ContractionPlan& plan,
                                   const graph::Run& run, const Machine& machine);
  /// `tiles` is the stage, scheduled. The check must have run.
  ir::Stmt skipped_in(const ir::Stmt& tiles) const;
};

}  // namespace tenloom::autoschedule
