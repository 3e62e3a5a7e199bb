// The strategy for reductions that reuse operands: matmul, einsum, convolution, min-plus, pairwise
// distance. One spatial loop gives the columns of a register tile, which are vector lanes, and
// another its rows, which are broadcasts.
//
//     parallel for each batch, block of panels and chunk of rows:
//       for each block of depth:
//         pack the column operands                       (stays in the second-level cache)
//         for each tile of rows:
//           pack the row operands
//           for each panel:
//             for each step of depth: update the tile    (stays in registers)
//             write the tile out, through the epilogue
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "autoschedule/machine.h"
#include "autoschedule/steps.h"
#include "graph/grouping.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

/// The largest parts of a reduction's values that vary along only one of two loops.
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
  int vectors = 1;  // Of a tile, whose width is that of a panel.
  int rows = 1;
  bool has_spare_registers = false;  // One for each row.

  /// For each operand, in the order of operands_of.
  std::vector<bool> pack_columns;
  std::vector<bool> pack_rows;
  bool rows_are_transposed = false;  // Dense along the row loop, and not along depth.
  bool prefetches_rows = false;      // Which then come in more streams than hardware follows.
  bool turns_rows_first = false;     // Since each block of panels would pack them again.
  bool lies_across = false;          // Whether the output is not dense along the columns.
  bool prefetches = false;           // Whether a tile asks for its part of the output as it starts.
  /// Whether the tiles of rows ask, each for its share, for the packed panels that come next.
  /// Otherwise the first tile would wait for memory, and the others would leave it idle.
  bool streams_panels = false;

  /// Steps of depth for each branch and each request. Beside a small tile, those would otherwise
  /// take the slots in which its loads are issued.
  int unrolled_steps = 1;

  Cut depth_block;
  /// Fewer than `vectors` where that evens out a few panels whose number is not known.
  ir::Expr vectors_per_panel;
  ir::Expr panels_per_task;
  ir::Expr row_tiles_per_task;
  double cycles = 0;                 // On one core.
  double column_packing_cycles = 0;  // The part of those that constants would not take.
};

/// Nothing if the nest is not a contraction. `column_loop`, unless null, is to be its columns.
std::optional<ContractionPlan> plan_contraction(const schedule::Nest& nest, const Machine& machine,
                                                ir::VarRef column_loop = nullptr);

void apply(const ContractionPlan& plan, schedule::Schedule& s, const std::string& block,
           const std::optional<graph::Epilogue>& epilogue);

}  // namespace tenloom::autoschedule
