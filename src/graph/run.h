// A run of formula stages, which is what rewrites and strategies work on.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/traverse.h"
#include "schedule/nest.h"

namespace tenloom::graph {

using schedule::Nest;

/// Stages in order, none of which writes a buffer that an earlier one has used.
struct Run {
  std::vector<Nest> stages;
  ir::Buffers shared;  // All that is used before or after the stages.
  /// The whole, a tile that is tall enough for its contractions, or a tile of just a few rows.
  enum class Level : uint8_t { kFunction, kPanel, kRows } level = Level::kFunction;

  bool shares(const ir::BufferRef& buffer) const { return ir::has(shared, buffer); }
};

/// The positions of the stages that read and write each buffer.
struct Users {
  explicit Users(const Run& run);

  const std::vector<size_t>& readers(const ir::BufferRef& buffer) const;
  std::optional<size_t> writer(const ir::BufferRef& buffer) const;

 private:
  std::unordered_map<ir::BufferRef, std::vector<size_t>> readers_;
  std::unordered_map<ir::BufferRef, size_t> writers_;
};

/// The stage that `code` is, if nobody has scheduled it and its points are independent.
std::optional<Nest> as_stage(const ir::Stmt& code);

/// Whether the stage sets each element of its results, at its own point, from other buffers alone.
bool is_formula(const Nest& stage);

/// The first, if it has several.
ir::BufferRef result_of(const Nest& stage);
ir::Exprs result_indices(const Nest& stage);
/// A stage's result at the point of `loops`, which need not be its own.
ir::Expr read_of(const Nest& stage, const ir::Loops& loops);

/// Simplifies the values, and leaves the subscripts of the results as they are.
void tidy(Nest& stage);

/// Whether the stage is a copy with a constant around it.
bool only_pads(const Nest& stage);

/// The body of `consumer` in terms of the loops of `producer`, if it is pointwise, of the same
/// shape, and reads the producer's only result just at its own point. Otherwise null.
ir::Stmt as_epilogue(const Nest& consumer, const Nest& producer);

}  // namespace tenloom::graph
