// The plan of a contraction on a GPU, in three levels: a block's tile, a team's tile (`teams.h`),
// and an instruction. A *slab* is the stretch of the depth that is copied to shared memory at once.
//
//     for i: for j: for k: C[i, j] += A[i, k] * B[k, j]
//
//     ->  for each batch, part of the depth and tile of the result:      a block
//           for each slab of depth:
//             start to bring a later slab's operands into shared memory
//             for each tile within that:                                 a team of threads
//               for each step of the slab: update the sums               an instruction
//           write the tile out, through the epilogue
#pragma once

#include <string>

#include "autoschedule/gpu/product.h"

namespace tenloom::autoschedule {

/// The threads of a team that has no matrix instruction, along the rows and the columns.
inline constexpr BySide<int64_t> kScalarTeam{4, 8};

/// How an operand's slabs are copied to shared memory, and how they are laid out there.
struct Route {
  bool lies_along_depth = false;  // Whether the tile is contiguous along the depth.
  int64_t run = 1;                // The elements that one copy instruction moves.
  bool is_asynchronous = false;   // Otherwise the copy goes through registers.
  int64_t padding = 0;            // The elements after each line. With none, the tile is swizzled.
};

struct TilePlan {
  const ir::MatrixInstruction* instruction = nullptr;  // Null for plain arithmetic.
  BySide<int64_t> team_tile{};                         // The rows and columns of one team.
  BySide<int64_t> teams{};                             // The teams of a block, along each side.
  int64_t slab = 0;                                    // The depth of one slab.
  int64_t stages = 2;  // The pipeline stages: how many slabs shared memory holds.
  int64_t parts = 1;   // Split-K: the parts of the depth, each with blocks of its own.

  int64_t resident_blocks = 0;  // How many blocks must fit a multiprocessor's registers at once.
  double cycles = 0;

  int64_t tile(size_t side) const { return team_tile[side] * teams[side]; }
  int64_t team_threads() const { return instruction ? instruction->threads : ir::kWarp; }
  int64_t threads() const { return teams[kRows] * teams[kColumns] * team_threads(); }
  /// The depth of one instruction.
  int64_t step() const { return instruction ? instruction->depth() : 1; }
  bool reads_shared() const { return instruction && instruction->reads_shared(); }
  /// The slabs whose products may still be running when the next begins.
  int64_t in_flight() const { return reads_shared() && stages > 3 ? 1 : 0; }
  /// How many slabs the copies are ahead of the products.
  int64_t lookahead() const { return stages - 1 - in_flight(); }
  /// A matrix instruction's sums go out through shared memory, in rows of this length.
  int64_t pitch_of_sums() const { return tile(kColumns) + 8; }

  Route route_of(const TileOperand& operand, size_t side, const ir::Gpu& gpu) const;
};

/// A plan and its product, whose operands have the element types of the plan's instruction.
struct PlannedProduct {
  MatrixProduct product;
  TilePlan plan;
};

/// The plan with the fewest cycles, if any fits the device.
std::optional<PlannedProduct> plan_tiles(const MatrixProduct& product, const ir::Gpu& gpu);

std::string explain(const PlannedProduct& planned);

ir::Stmt apply(const PlannedProduct& planned, const ir::Gpu& gpu);

}  // namespace tenloom::autoschedule
