// Batching, as in `vmap`: turns a graph for one example into a graph for many. Each stage that
// depends on the example gets one more axis, and so do the sides of a branch and the state of a
// loop.
//
//     B[i] = f(A[i], W[i])   ->   B[e, i] = f(A[e, i], W[i]), where only A varies
//
// What cannot take an axis (`variation.h`) becomes a loop among the batched stages.
//
//     B = extern(A)          ->   for e: B[e] = extern(A[e])
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_set>

#include "te/gradient/gradient.h"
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
  /// Throws if the shape of an output differs between examples.
  Tensors of(const Tensors& outputs, const Rules& rules = {});
  /// The batched form of one of the rules that `of` was given. A rule on tensors whose shapes vary
  /// has none.
  std::optional<Rule> of(const Rule& rule);

 private:
  struct Batched {
    ir::TensorRef tensor;
    size_t example_axis;
  };

  void add(const ir::OperationRef& op);
  Tensors with_example_axis(const ir::OperationRef& op, size_t position);
  void require_of_all_examples(const ir::ComputeOp& verdict);
  void loop_over_examples(const Tensors& results);
  /// Records `batched` as the batched form of `tensor`, with the examples along axis `position`.
  void place(const ir::TensorRef& tensor, const ir::TensorRef& batched, size_t position);
  ir::Expr in_example(const ir::Expr& e, const ir::Expr& example) const;
  ir::TensorRef examples_first(const ir::TensorRef& tensor);
  Tensors examples_first(const Tensors& tensors);
  Tensors placed(const Tensors& tensors) const;
  ir::TensorRef sum_over_examples(const ir::TensorRef& tensor);

  ir::Expr size_;
  Tensors varied_;  // The tensors that have readers.
  std::map<TensorKey, Reader> readers_;
  std::map<TensorKey, Batched> batched_;
  std::unordered_map<ir::VarRef, std::function<ir::Expr(const ir::Expr&)>> values_;
  /// The requirement on all examples, by the stage that computes the requirement on one.
  std::unordered_map<ir::OperationRef, ir::VarRef> requirements_;
  std::unordered_set<ir::OperationRef> seen_;
  std::unordered_set<ir::OperationRef> local_;        // Those of `Variation::kLocal`.
  std::unordered_set<ir::OperationRef> scan_stages_;  // Their first axis is time, and stays first.
};

/// The batched `outputs`, and the batched forms of the `rules` that their gradients can meet.
/// `batches[i]` holds the examples of `inputs[i]` along its first axis.
std::pair<Tensors, Rules> batched(const Tensors& outputs, const Rules& rules, const Tensors& inputs,
                                  const Tensors& batches);

}  // namespace tenloom::te::graph
