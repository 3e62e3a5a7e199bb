// A product whose one operand is the softmax of another product, in one kernel that never stores
// the scores. It is the online softmax: a block keeps each row's largest score so far, and scales
// its sums down whenever that grows.
//
//     for each batch and tile of rows:                                   a block
//       for each tile of keys:
//         scores = queries x keys                                        (stay in registers)
//         top = max(top, scores);  total and sums *= exp(old top - top)
//         weights = exp(scores - top);  total += weights
//         sums += weights x values
//       write the sums out, as the formula scales them by the total
#pragma once

#include "autoschedule/gpu/tile_plan.h"
#include "graph/grouping.h"

namespace tenloom::autoschedule {

struct Attention {
  MatrixProduct scores;  // It has the batches and the rows of `mix`, whose depth is its columns.
  MatrixProduct mix;

  // What stands for a row's figures, all float32, in the expressions below.
  ir::VarRef score = ir::make_var("score", kFloat32);
  ir::VarRef top = ir::make_var("top", kFloat32);
  ir::VarRef total = ir::make_var("total", kFloat32);
  ir::VarRef sum = ir::make_var("sum", kFloat32);

  ir::Expr logit = nullptr;   // Of `score`.
  ir::Expr shift = nullptr;   // Of `top`: what the formula takes from each logit.
  ir::Expr result = nullptr;  // Of `top`, and of `total` and `sum` as that shift gives them.

  /// Enlarges the group, unless its stage is no such product or others need what leads up to it.
  static std::optional<Attention> of(graph::Group& group);
};

/// Both products have the same teams, each with all the columns of its rows. So a thread has the
/// same rows in both, and their figures stay in its registers.
struct AttentionPlan {
  PlannedProduct scores, mix;
  double cycles = 0;
};

/// That with the fewest cycles, if any fits the device.
std::optional<AttentionPlan> plan_attention(const Attention& attention, const ir::Gpu& gpu);

std::string explain(const AttentionPlan& plan, const graph::Group& group);

ir::Stmt apply(const AttentionPlan& plan, const Attention& attention, const ir::Gpu& gpu);

}  // namespace tenloom::autoschedule
