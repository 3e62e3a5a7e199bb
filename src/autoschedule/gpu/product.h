// A contraction as a product of matrices, whose rows, columns and depth are each any set of loops.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "graph/grouping.h"
#include "ir/dots.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// A part of the terms that varies along the rows and not the columns, or the reverse.
struct TileOperand {
  ir::Expr term;                // As the stage has it.
  ir::Expr value;               // As shared memory holds it, which may be narrower.
  bool is_along_depth = false;  // Whether its memory is dense along the depth, and not its side.
  int64_t run = 1;              // The elements in that direction that one aligned load can take.
  /// Null unless the value is this load where `condition` holds, and zero elsewhere.
  Ref<const ir::Load> copied;
  ir::Expr condition;

  /// `across` are the loops of its side.
  static TileOperand of(const ir::Expr& term, const ir::Expr& value, const ir::Loops& across,
                        const schedule::Nest& stage);
};

/// What there is one of for the rows, and one for the columns.
template <class T>
using BySide = std::array<T, 2>;
inline constexpr size_t kRows = 0;
inline constexpr size_t kColumns = 1;

/// One that can take the sum's place altogether.
std::optional<graph::Epilogue> plain_epilogue(const graph::Group& group, const schedule::Nest& sum);

struct MatrixProduct {
  schedule::Nest stage;
  std::optional<schedule::Nest> consumer;  // A map that takes the place of its stores.
  ir::Stmt epilogue;                       // That map's body, in terms of the stage's loops.
  ir::Loops batches;
  BySide<ir::Loops> loops;
  BySide<std::vector<TileOperand>> operands;

  /// Nothing unless the stage is a contraction that is large enough for tiles. `consumer` may be
  /// null.
  static std::optional<MatrixProduct> of(const schedule::Nest& stage,
                                         const schedule::Nest* consumer);
  /// As `of`, after loops that walk through memory as one have been fused, for longer runs.
  static std::optional<MatrixProduct> of_merged(const schedule::Nest& sum,
                                                const schedule::Nest* consumer);
  /// Nothing unless its operands part that way.
  static std::optional<MatrixProduct> with_sides(const schedule::Nest& stage,
                                                 const BySide<ir::Loops>& sides);

  const ir::Combine& step() const { return *stage.body.as<ir::Combine>(); }
  /// Stores these sums, or runs the epilogue on them.
  ir::Stmt finished(const ir::Exprs& sums) const;
  /// Whether it sums one operand of each side times the other, so that zeros add nothing.
  bool is_bilinear() const;
  /// With the operands in the instruction's own types. Nothing unless that is exact.
  std::optional<MatrixProduct> narrowed_for(const ir::MatrixInstruction& instruction) const;
};

}  // namespace tenloom::autoschedule
