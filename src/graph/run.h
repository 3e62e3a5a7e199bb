// A run of formula stages, which is what rewrites and strategies work on.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/traverse.h"
#include "schedule/nest.h"

namespace tenloom::graph {

using schedule::Nest;

/// Consecutive stages, none of which writes a buffer that an earlier one has used.
struct Run {
  std::vector<Nest> stages;
  ir::Buffers shared;  // The buffers that are also used before or after the run.
  /// What the stages cover: the whole function, one thread's tile that is tall enough for
  /// contractions, or a tile of just a few rows.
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

/// `code` as a stage, if it is not scheduled and its spatial iterations are independent.
std::optional<Nest> as_stage(const ir::Stmt& code);

/// Whether the stage sets each element of its results, at its own point, from other buffers alone.
bool is_formula(const Nest& stage);

/// The buffer that the stage writes, or the first if it writes several.
ir::BufferRef result_of(const Nest& stage);
ir::Exprs result_indices(const Nest& stage);
/// A stage's result at the point of `loops`, which need not be its own.
ir::Expr read_of(const Nest& stage, const ir::Loops& loops);

/// A stage with no reduction and no guards, which runs `body` at each point of `loops`.
Nest make_map_stage(const std::string& name, const ir::Loops& loops, const ir::Stmt& body);

/// Replaces each subexpression of the stage's body that is structurally equal to `part`.
void replace_in_body(Nest& stage, const ir::Expr& part, const ir::Expr& replacement);

/// Simplifies the values, and leaves the subscripts of the results as they are.
void tidy(Nest& stage);

/// Whether the stage only copies a buffer and pads it with a constant.
bool only_pads(const Nest& stage);

/// The body of `consumer` in terms of the loops of `producer`, if it is pointwise, of the same
/// shape, and reads the producer's only result just at its own point. Otherwise null.
ir::Stmt as_epilogue(const Nest& consumer, const Nest& producer);

}  // namespace tenloom::graph
