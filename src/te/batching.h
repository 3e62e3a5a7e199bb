// Batching, as in `vmap`: turns a graph for one example into a graph for many. Each stage that
// depends on the example gets one more axis.
//
//     B[i] = f(A[i], W[i])   ->   B[e, i] = f(A[e, i], W[i]), where only A varies
#pragma once

#include <functional>
#include <map>
#include <unordered_set>

#include "te/tensor.h"

namespace tenloom::te::graph {

class Batch {
 public:
  /// Gives the element of a tensor at `indices` in one example.
  using Reader = std::function<ir::Expr(const ir::Expr& example, const ir::Exprs& indices)>;

  explicit Batch(ir::Expr size) : size_(std::move(size)) {}

  /// Declares that `tensor` differs between examples, and how to read it.
  void vary(const ir::TensorRef& tensor, Reader reader);
  /// Declares that `var` differs between examples. `value` gives its value in one of them.
  void vary(const ir::VarRef& var, std::function<ir::Expr(const ir::Expr&)> value);

  /// The batched `outputs`, with the examples along a new first axis. Repeated calls share stages.
  /// Throws at an extern stage, a branch or a loop that varies, and at a shape that varies.
  Tensors of(const Tensors& outputs);

 private:
  struct Batched {
    ir::TensorRef tensor;
    size_t example_axis;
  };

  bool varies(const ir::NodeRef& code) const;
  void vary_scans(const std::vector<ir::OperationRef>& operations);
  void add(const ir::OperationRef& op);
  /// Records `batched` as the batched form of `tensor`, with the examples along axis `position`.
  void place(const ir::TensorRef& tensor, const ir::TensorRef& batched, size_t position);
  ir::Expr in_example(const ir::Expr& e, const ir::Expr& example) const;
  ir::TensorRef examples_first(const ir::TensorRef& tensor);

  ir::Expr size_;
  std::map<TensorKey, Reader> readers_;
  std::map<TensorKey, Batched> batched_;
  std::unordered_map<ir::VarRef, std::function<ir::Expr(const ir::Expr&)>> values_;
  std::unordered_set<ir::OperationRef> seen_;
  std::unordered_set<ir::OperationRef> scan_stages_;  // Their first axis is time, and stays first.
};

/// The batched `outputs`, where `batches[i]` holds the examples of `inputs[i]` along its first
/// axis.
Tensors batched(const Tensors& outputs, const Tensors& inputs, const Tensors& batches);

}  // namespace tenloom::te::graph
