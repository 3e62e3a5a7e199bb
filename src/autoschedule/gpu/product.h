// Views a contraction as a batched matrix product. Its rows (M), its columns (N) and its *depth*
// (K) may each be any set of loops. The rows and the columns are its two *sides*.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "graph/grouping.h"
#include "ir/dots.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// A subexpression of the reduction's terms that varies along the rows and not the columns, or the
/// reverse.
struct TileOperand {
  ir::Expr term;                // The subexpression as the stage has it.
  ir::Expr value;               // What shared memory holds, which may have a narrower type.
  bool is_along_depth = false;  // Whether it is contiguous along the depth, and not its side.
  int64_t run = 1;              // The contiguous elements that one aligned load can take.
  /// If the value is one load where `condition` holds and zero elsewhere, this is that load, which
  /// an asynchronous copy can make. Otherwise it is null.
  Ref<const ir::Load> copied;
  ir::Expr condition;

  /// Finds the operand's contiguous direction and its alignment.
  static TileOperand of(const ir::Expr& term, const ir::Expr& value, const ir::Loops& side_loops,
                        const schedule::Nest& stage);
};

/// One value for the rows and one for the columns, indexed by kRows and kColumns.
template <class T>
using BySide = std::array<T, 2>;
inline constexpr size_t kRows = 0;
inline constexpr size_t kColumns = 1;
constexpr size_t other_side(size_t side) { return side == kRows ? kColumns : kRows; }

/// The epilogue of `sum`, if it has one that has no run-time check and is all that needs the sum,
/// so that the sum is never stored.
std::optional<graph::Epilogue> plain_epilogue(const graph::Group& group, const schedule::Nest& sum);

struct MatrixProduct {
  schedule::Nest stage;
  std::optional<schedule::Nest> consumer;  // The map that is fused as the epilogue, if any.
  ir::Stmt epilogue;                       // That map's body, in terms of the stage's loops.
  ir::Loops batches;
  BySide<ir::Loops> loops;
  BySide<std::vector<TileOperand>> operands;

  /// Returns nullopt unless the stage is a contraction that is large enough for tiles. `consumer`
  /// is the stage to fuse as its epilogue, or null.
  static std::optional<MatrixProduct> of(const schedule::Nest& stage,
                                         const schedule::Nest* consumer);
  /// As `of`, after loops that walk through memory as one have been fused, for longer runs.
  static std::optional<MatrixProduct> of_merged(const schedule::Nest& sum,
                                                const schedule::Nest* consumer);
  /// The product with these loops as its rows and columns. Returns nullopt unless each side has an
  /// operand, and no operand uses the loops of the other side.
  static std::optional<MatrixProduct> with_sides(const schedule::Nest& stage,
                                                 const BySide<ir::Loops>& sides);

  const ir::Combine& step() const { return *stage.body.as<ir::Combine>(); }
  /// Stores these sums, or runs the epilogue on them.
  ir::Stmt finished(const ir::Exprs& sums) const;
  /// Whether it sums one operand of each side times the other, so that zeros add nothing.
  bool is_bilinear() const;
  /// The product with its operands in the instruction's element types. Returns nullopt unless the
  /// instruction computes it exactly.
  std::optional<MatrixProduct> narrowed_for(const ir::MatrixInstruction& instruction) const;
};

}  // namespace tenloom::autoschedule
