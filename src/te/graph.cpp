// Walking from operations to their outputs and inputs.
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
  if (const auto* steps = op.as<ScanOp>()) {
    for (const TensorRef& state : steps->state)
      outputs.push_back(make<SymbolicTensor>(state->shape, state->dtype, op, std::ssize(outputs)));
    return outputs;
  }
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

Tensors inputs_of(const Operation& op) {
  Tensors inputs;
  std::set<TensorKey> known;
  for_each<SymbolicTensor>(&op, [&](const SymbolicTensor& tensor) {
    if (known.insert(key_of(tensor)).second) inputs.emplace_back(&tensor);
  });
  return inputs;
}

std::vector<OperationRef> operations_behind(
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

std::vector<OperationRef> operations_behind(const Tensors& outputs) {
  return operations_behind(outputs, [](const OperationRef& op) { return op; });
}

}  // namespace tenloom::te::graph
