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

#include "autoschedule/autoschedule.h"
#include "autoschedule/gpu/product.h"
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

/// Null unless the group's stage ends an attention that suits the device.
ir::Stmt gpu_attention(graph::Group& group, const ir::Gpu& gpu, Notes* notes);

}  // namespace tenloom::autoschedule
