// Which of a graph's buffers are known when its constants are loaded.
#pragma once

#include <unordered_set>

#include "graph/graph.h"

namespace tenloom::graph {

/// The constant parameters, and the results that are computed from those alone. Weights that train
/// (kTrained) count among them for every rewrite, but what follows from those runs at each call.
class Constants {
 public:
  /// None at all.
  Constants() = default;
  explicit Constants(Graph& graph);

  bool empty() const { return buffers_.empty(); }
  bool contains(const ir::BufferRef& buffer) const { return buffers_.contains(buffer); }
  /// Whether it is a constant, and follows from no weight that trains.
  bool is_loaded(const ir::BufferRef& buffer) const {
    return contains(buffer) && !trained_.contains(buffer);
  }
  bool has_trained() const { return !trained_.empty(); }
  /// Whether the code reads a weight that trains.
  bool are_trained_in(const ir::NodeRef& code) const;
  /// Whether they decide its value: it reads only constants, and uses no size or scalar.
  bool decide(const ir::NodeRef& code) const;
  bool decide(const Nest& stage) const { return !empty() && contains(result_of(stage)); }

  /// Whether the stage widens a narrow constant, as dequantizing does. Readers take that work in.
  bool are_decoded_by(const Nest& stage) const;
  /// Makes the stage's results constants, if it can run at load and does not make them grow.
  void fold(const Nest& stage);

  /// A stage that stores `value` at each point of `loops`. Its result is a constant if it can be.
  Nest new_stage(const std::string& name, const ir::Loops& loops, const ir::Expr& value,
                 const std::string& scope = "global");
  /// A stage that combines `value` over `steps` at each point of `loops`.
  Nest new_reduction(const std::string& name, ir::BinaryOp op, const ir::Loops& loops,
                     const ir::Loops& steps, const ir::Expr& value);

 private:
  void add_results(const Nest& stage);

  bool folds_ = false;
  std::unordered_set<ir::BufferRef> buffers_;
  std::unordered_set<ir::BufferRef> trained_;
  std::unordered_set<ir::BufferRef> unfoldable_;  // Parameters, and what is written twice.
  std::unordered_set<ir::NodeRef> variables_;     // All but those of the stages' own loops.
};

/// Of a buffer, with estimates for its sizes.
double bytes_of(const ir::BufferRef& buffer);

/// The two factors of a sum of products, or the two words of its last dot.
struct Product {
  ir::Expr a;
  ir::Expr b;
};
std::optional<Product> summed_product(const Nest& stage);

/// Whether the stage sums products of constants and data.
bool has_weights(const Nest& stage, const Constants& constants);

/// Such a sum, with a loop of its own along the constants.
struct Weighted {
  ir::Expr weight;
  ir::Expr data;
  ir::Loop column;

  static std::optional<Weighted> of(const Nest& stage, const Constants& constants);
};

}  // namespace tenloom::graph
