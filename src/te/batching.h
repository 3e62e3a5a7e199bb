// A graph for one example, as a graph for many: each stage that varies gets one more axis.
#pragma once

#include <functional>
#include <map>
#include <unordered_set>

#include "te/tensor.h"

namespace tenloom::te::graph {

class Batch {
 public:
  /// An element of a tensor, in one example.
  using Reader = std::function<ir::Expr(const ir::Expr& example, const ir::Exprs& indices)>;

  explicit Batch(ir::Expr size) : size_(std::move(size)) {}

  void vary(const ir::TensorRef& tensor, Reader reader);
  /// `value` gives the variable's value in an example.
  void vary(const ir::VarRef& var, std::function<ir::Expr(const ir::Expr&)> value);

  /// With the examples along a first axis. Calls share their stages. It throws at
  /// a stage that calls out, branches or loops, and at a shape that varies.
  Tensors of(const Tensors& outputs);

 private:
  bool varies(const ir::NodeRef& code) const;
  void vary_scans(const std::vector<ir::OperationRef>& operations);
  void add(const ir::OperationRef& op);
  /// Takes `batched` for `tensor`, with the examples along the axis at `position`.
  void place(const ir::TensorRef& tensor, const ir::TensorRef& batched, size_t position);
  ir::Expr in_example(const ir::Expr& e, const ir::Expr& example) const;
  ir::TensorRef examples_first(const ir::TensorRef& tensor);

  ir::Expr size_;
  std::map<TensorKey, Reader> readers_;
  std::map<TensorKey, std::pair<ir::TensorRef, size_t>> places_;
  std::unordered_map<ir::VarRef, std::function<ir::Expr(const ir::Expr&)>> values_;
  std::unordered_set<ir::OperationRef> seen_;
  std::unordered_set<ir::OperationRef> over_time_;  // The parts of scans, whose first axis stays.
};

/// `outputs`, where each of `batches` has many examples of the input at its position.
Tensors batched(const Tensors& outputs, const Tensors& inputs, const Tensors& batches);

}  // namespace tenloom::te::graph
