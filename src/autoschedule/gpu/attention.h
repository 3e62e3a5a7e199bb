// The GPU strategy for attention: a matrix product of which one operand is the softmax of another
// product. It makes one kernel that never stores the scores, by the online softmax of
// FlashAttention. A block keeps each row's running maximum, and rescales its sums when that grows.
//
//     S = queries x keys;  W = softmax(S) along the keys;  Y = W x values
//
//     ->  for each batch and tile of rows:                               a block
//           for each tile of keys:
//             scores = queries x keys                                    (stay in registers)
//             row_max = max(row_max, scores);  total and sums *= exp(old row_max - row_max)
//             weights = exp(scores - row_max);  total += weights
//             sums += weights x values
//           write the sums out, as the formula scales them by the total
//
// Under a mask that is linear in the axes, as a causal one is, a block skips the tiles of keys that
// are masked for all its rows (`band.h`). Zero times an infinity is not zero, so it does that only
// if a check has found the values finite.
#pragma once

#include "autoschedule/gpu/tile_plan.h"
#include "graph/grouping.h"

namespace tenloom::autoschedule {

struct Attention {
  /// Queries x keys. It has the batches and the rows of `output`, and its columns are the depth of
  /// `output`.
  MatrixProduct scores;
  /// Weights x values.
  MatrixProduct output;

  // The float32 placeholders of the expressions below: one score, its row's largest logit, the
  // row's sum of exponentials, and one sum of exponentials times values.
  ir::VarRef score = ir::make_var("score", kFloat32);
  ir::VarRef row_max = ir::make_var("top", kFloat32);
  ir::VarRef total = ir::make_var("total", kFloat32);
  ir::VarRef sum = ir::make_var("sum", kFloat32);

  /// A score after scaling and masking, as a function of `score`.
  ir::Expr logit = nullptr;
  /// What the formula subtracts from each logit, as a function of `row_max`.
  ir::Expr shift = nullptr;
  /// One output, as a function of `row_max`, `total` and `sum`. The exponentials in the last two
  /// are those of `logit - shift`.
  ir::Expr result = nullptr;

  /// Matches the attention that ends in the group's stage, and adds its other stages to the group.
  /// Returns nullopt if there is none, or if other stages need its intermediate results.
  static std::optional<Attention> of(graph::Group& group);
};

/// Both products have the same teams, and each team has all the columns of its rows. So a thread
/// has the same rows in both, and their maxima and totals stay in its registers.
struct AttentionPlan {
  PlannedProduct scores, output;
  /// If masked tiles are skipped, the check of the values, which must run first.
  std::optional<schedule::Nest> check = std::nullopt;
  double cycles = 0;
};

/// The plan with the fewest cycles, if any fits the device.
std::optional<AttentionPlan> plan_attention(const Attention& attention, const ir::Gpu& gpu);

std::string explain(const AttentionPlan& plan, const graph::Group& group);

ir::Stmt apply(const AttentionPlan& plan, const Attention& attention, const ir::Gpu& gpu);

}  // namespace tenloom::autoschedule
