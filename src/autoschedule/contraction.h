// The strategy for reductions that reuse operands: matmul, einsum, convolution, min-plus, pairwise
// distance. One spatial loop gives the columns of a register tile, which are vector lanes, and
// another its rows, which are broadcasts. The reduction loops are the *depth*, and a *panel* is a
// strip of a column operand that is one tile wide.
//
//     for i: for j: for k: C[i, j] += A[i, k] * B[k, j]
//
//     ->  parallel for each batch, block of panels and chunk of rows:
//           for each block of depth:
//             pack the column operands                       (stays in the second-level cache)
//             for each tile of rows:
//               pack the row operands
//               for each panel:
//                 for each step of depth: update the tile    (stays in registers)
//                 write the tile out, through the epilogue
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "autoschedule/machine.h"
#include "autoschedule/steps.h"
#include "graph/grouping.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

/// The maximal subexpressions of a reduction's values that vary along only one of the two loops.
struct Operands {
  ir::Exprs columns;
  ir::Exprs rows;
};
Operands operands_of(const schedule::Nest& nest, const ir::VarRef& column_loop,
                     const ir::VarRef& row_loop);

struct ContractionPlan {
  ir::VarRef column_loop;
  ir::VarRef row_loop;
  /// The other spatial loops: those that column operands use, and those that only add rows.
  ir::Vars batch_loops;
  ir::Vars outer_row_loops;

  int lanes = 1;
  int vectors = 1;  // The width of a tile, and so of a panel.
  int rows = 1;
  bool has_spare_registers = false;  // Whether the tile leaves a free register for each row.

  /// Whether to pack each operand, in the order of `operands_of`.
  std::vector<bool> pack_columns;
  std::vector<bool> pack_rows;
  /// Whether a row operand is contiguous along the row loop, and not along depth.
  bool rows_are_transposed = false;
  /// Whether such rows are prefetched, since they form more streams than the hardware follows.
  bool prefetches_rows = false;
  /// Whether they are transposed once beforehand, since each block of panels would pack them again.
  bool transposes_rows_first = false;
  bool output_is_strided = false;  // Whether the output is not contiguous along the columns.
  bool prefetches_output = false;  // Whether a tile prefetches its part of the output first.
  /// Whether each tile of rows prefetches its share of the packed panels that come next. Otherwise
  /// the first tile would wait for memory, and the others would leave memory idle.
  bool streams_panels = false;

  /// The unroll factor of the depth loop. In a small tile, a branch and a prefetch at each step
  /// would take the issue slots that the loads need.
  int unrolled_steps = 1;

  Cut depth_block;
  /// At most `vectors`. With a symbolic number of columns it may be fewer, to give a few panels
  /// equal widths.
  ir::Expr vectors_per_panel;
  ir::Expr panels_per_task;
  ir::Expr row_tiles_per_task;
  double cycles = 0;                 // On one core.
  double column_packing_cycles = 0;  // The part of `cycles` that pre-packed constants would save.
};

/// Nothing if the nest is not a contraction. A `column_loop` that is not null fixes the columns.
std::optional<ContractionPlan> plan_contraction(const schedule::Nest& nest, const Machine& machine,
                                                ir::VarRef column_loop = nullptr);

void apply(const ContractionPlan& plan, schedule::Schedule& s, const std::string& block,
           const std::optional<graph::Epilogue>& epilogue);

}  // namespace tenloom::autoschedule
