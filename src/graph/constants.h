// Which of a graph's buffers are known when its constants are loaded.
#pragma once

#include <unordered_set>

#include "graph/graph.h"

namespace tenloom::graph {

/// The constant parameters, and the buffers that are computed from those alone. Trainable weights
/// (kTrained) count as constants for every rewrite, but what is computed from them runs at each
/// call.
class Constants {
 public:
  /// An empty set, which folds nothing.
  Constants() = default;
  explicit Constants(Graph& graph);

  bool empty() const { return buffers_.empty(); }
  bool contains(const ir::BufferRef& buffer) const { return buffers_.contains(buffer); }
  /// Whether the buffer is computed once, at load: it is a constant and depends on no trainable
  /// weight.
  bool is_loaded(const ir::BufferRef& buffer) const {
    return contains(buffer) && !trained_.contains(buffer);
  }
  bool has_trained() const { return !trained_.empty(); }
  /// Whether the code reads a trainable weight, or a constant that is computed from one.
  bool reads_trained(const ir::NodeRef& code) const;
  /// Whether the code reads only constants, and uses no symbolic size or scalar parameter.
  bool is_constant(const ir::NodeRef& code) const;
  /// Whether the stage's result is a constant.
  bool is_constant(const Nest& stage) const { return !empty() && contains(result_of(stage)); }

  /// Whether the stage widens a narrow constant, as dequantizing does. Such a stage is inlined into
  /// its readers, and not folded.
  bool is_decoding(const Nest& stage) const;
  /// Marks the stage's results as constants, if it reads only constants and its results are not
  /// much larger than those.
  void fold(const Nest& stage);

  /// A stage that stores `value` at each point of `loops`. Its result is a constant if it can be.
  Nest new_stage(const std::string& name, const ir::Loops& loops, const ir::Expr& value,
                 const std::string& scope = "global");
  /// A stage that reduces `value` with `op` over the loops `steps`, at each point of `loops`.
  Nest new_reduction(const std::string& name, ir::BinaryOp op, const ir::Loops& loops,
                     const ir::Loops& steps, const ir::Expr& value);

 private:
  void add_results(const Nest& stage);
  /// Gives a new stage its own loop variables, simplifies it, and records any constant result.
  void adopt(Nest& stage);

  bool folds_ = false;
  std::unordered_set<ir::BufferRef> buffers_;
  std::unordered_set<ir::BufferRef> trained_;
  std::unordered_set<ir::BufferRef> unfoldable_;  // Parameters, and what is written twice.
  std::unordered_set<ir::NodeRef> variables_;     // Scalar parameters, sizes and loop counters.
};

/// The buffer's size in bytes, with estimates for symbolic extents.
double bytes_of(const ir::BufferRef& buffer);

/// The two factors of a sum of products. If its term has dots, they are the operands of the last.
struct Product {
  ir::Expr a;
  ir::Expr b;
};
std::optional<Product> summed_product(const Nest& stage);

/// Whether the stage sums products of constants and data.
bool has_weights(const Nest& stage, const Constants& constants);

/// A sum of products of constants and data, as in a dense layer or a convolution. `column` is the
/// longest spatial loop that the weight uses and the data does not, such as the output channels.
struct Weighted {
  ir::Expr weight;
  ir::Expr data;
  ir::Loop column;

  static std::optional<Weighted> of(const Nest& stage, const Constants& constants);
};

}  // namespace tenloom::graph
