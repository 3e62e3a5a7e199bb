// Walks from operations to their outputs and inputs.
#include <set>
#include <unordered_set>

#include "ir/loops.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

using namespace ir;

Tensors outputs_of(const OperationRef& op) {
  if (const auto* input = op.as<PlaceholderOp>()) {
    return {make<SymbolicTensor>(input->shape, input->dtype, op, 0)};
  }
  Tensors outputs;
  const auto like = [&](const Tensors& models) {
    for (const TensorRef& model : models)
      outputs.push_back(make<SymbolicTensor>(model->shape, model->dtype, op, std::ssize(outputs)));
    return outputs;
  };
  if (const auto* steps = op.as<ScanOp>()) return like(steps->state);
  if (const auto* change = op.as<UpdateOp>()) return like({change->base});
  if (const auto* choice = op.as<BranchOp>()) return like(choice->then_values);
  if (const auto* steps = op.as<LoopOp>()) return like(steps->state);
  if (const auto* call = op.as<ExternOp>()) {
    for (const BufferRef& buffer : call->output_buffers) {
      outputs.push_back(
          make<SymbolicTensor>(declared_shape(*buffer), buffer->dtype, op, std::ssize(outputs)));
    }
    return outputs;
  }
  const ComputeOp& stage = *op.as<ComputeOp>();
  for (const Expr& value : stage.body) {
    outputs.push_back(
        make<SymbolicTensor>(extents_of(stage.axis), value->dtype, op, std::ssize(outputs)));
  }
  return outputs;
}

Tensors tensors_in(const NodeRef& root) {
  Tensors tensors;
  std::set<TensorKey> known;
  const auto note = [&](const Node& node) {
    const NodeRef ref = Var::includes(node) ? static_cast<const Var&>(node).source : &node;
    const auto* tensor = ref.as<SymbolicTensor>();
    if (tensor && known.insert(key_of(*tensor)).second) tensors.emplace_back(tensor);
  };
  if (const auto* call = root.as<ExternOp>()) {
    for (const BufferRef& buffer : call->output_buffers) {
      for (const Expr& extent : buffer->shape) walk(extent, note);
    }
  }
  walk(root, note);
  return tensors;
}

Tensors inputs_of(const Operation& op) { return tensors_in(&op); }

std::vector<OperationRef> operations_reachable_from(
    const Tensors& outputs, FunctionRef<OperationRef(const OperationRef&)> formula_of) {
  std::vector<OperationRef> order;
  std::unordered_set<OperationRef> entered;
  std::vector<std::pair<OperationRef, bool>> stack;
  const auto push = [&](const Tensors& tensors) {
    for (auto it = tensors.rbegin(); it != tensors.rend(); ++it)
      stack.emplace_back((*it)->op, false);
  };
  push(outputs);
  while (!stack.empty()) {
    const auto [op, inputs_done] = stack.back();
    stack.pop_back();
    if (inputs_done) {
      order.push_back(op);
    } else if (entered.insert(op).second) {
      stack.emplace_back(op, true);
      push(inputs_of(*formula_of(op)));
    }
  }
  return order;
}

std::vector<OperationRef> operations_reachable_from(const Tensors& outputs) {
  return operations_reachable_from(outputs, [](const OperationRef& op) { return op; });
}

}  // namespace tenloom::te::graph
