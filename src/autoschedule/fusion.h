// Which stages of a function are computed inside which others.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// Stages in order, of which each is the only one to write its buffers.
struct Graph {
  std::vector<schedule::Nest> stages;
  ir::Buffers parameters;  // All that is used before or after the stages.
  /// The whole, a tile that is tall enough for its contractions, or a tile of just a few rows.
  enum class Level : uint8_t { kFunction, kPanel, kRows } level = Level::kFunction;
};

/// The positions of the stages that read and write each buffer.
struct Users {
  explicit Users(const Graph& graph);

  const std::vector<size_t>& readers(const ir::BufferRef& buffer) const;
  std::optional<size_t> writer(const ir::BufferRef& buffer) const;

 private:
  std::unordered_map<ir::BufferRef, std::vector<size_t>> readers_;
  std::unordered_map<ir::BufferRef, size_t> writers_;
};

/// Whether evaluating `value` costs about what loading it would.
bool is_free(const ir::Expr& value);

/// Whether `reader` loads each element of `buffer` at no more than one of its points.
bool reads_once(const schedule::Nest& reader, const ir::BufferRef& buffer);

/// Inlining must not lose a subscript that is checked as the kernel runs, a loop's bound, or memory
/// that a call is given.
bool has_plain_reads(const schedule::Nest& reader, const ir::BufferRef& buffer);

/// Makes each float16 or bfloat16 sum a float32 sum, and a stage that rounds it.
void widen_half_sums(Graph& graph);

/// A reduction of a temporary to one value goes by way of one for each row, which can join the
/// temporary's own stages.
void total_by_rows(Graph& graph);

/// Inlines pointwise stages where that repeats no real work, and keeps expressions small.
/// Returns their names.
std::vector<std::string> inline_stages(Graph& graph);

/// The body of `consumer` in terms of the loops of `producer`, if it is pointwise, of the same
/// shape, and reads the producer's only result just at its own point. Otherwise null.
ir::Stmt as_epilogue(const schedule::Nest& consumer, const schedule::Nest& producer);

}  // namespace tenloom::autoschedule
