// Finds and replaces the tensors at which a graph is cut.
#include "te/cuts.h"

#include <set>

#include "ir/traverse.h"

namespace tenloom::te::graph {

using namespace ir;

Tensors first_reached(const Tensors& outputs, const Tensors& cuts) {
  std::set<TensorKey> given;
  for (const TensorRef& tensor : cuts) given.insert(key_of(*tensor));
  std::set<TensorKey> reached;
  for (Tensors pending = outputs; !pending.empty();) {
    const TensorRef tensor = pending.back();
    pending.pop_back();
    if (!reached.insert(key_of(*tensor)).second || given.contains(key_of(*tensor))) continue;
    for (TensorRef& input : inputs_of(*tensor->op)) pending.push_back(std::move(input));
  }
  Tensors found = cuts;
  std::erase_if(found,
                [&](const TensorRef& tensor) { return reached.erase(key_of(*tensor)) == 0; });
  return found;
}

OperationRef Rewiring::of(const OperationRef& op,
                          FunctionRef<TensorRef(const TensorRef&)> current) {
  Substitution changed;
  const auto note = [&](const Var& var) {
    const TensorRef source = var.source.as<SymbolicTensor>();
    const TensorRef moved = source ? current(source) : nullptr;
    if (!moved || is_same_tensor(*moved, *source)) return;
    VarRef& known = variables_[key_of(*moved)];
    if (!known) known = make<Var>(var.dtype, var.name, var.declared, var.is_size, var.hint, moved);
    changed[&var] = known;
  };
  for_each<Var>(op, note);
  OperationRef result = op;
  if (const auto* call = op.as<ExternOp>()) {
    // Buffers are leaves, so their shapes are changed here.
    const auto resized = [&](const BufferRef& buffer) {
      for (const Expr& extent : buffer->shape) for_each<Var>(extent, note);
      const Exprs shape =
          transformed(buffer->shape, [&](const Expr& e) { return substitute(e, changed); });
      if (shape == buffer->shape) return buffer;
      BufferRef moved = with(*buffer, [&](Buffer& b) { b.shape = shape; });
      changed[buffer] = moved;
      return moved;
    };
    const Buffers inputs = transformed(call->input_buffers, resized);
    const Buffers outputs = transformed(call->output_buffers, resized);
    if (!changed.empty())
      result = make<ExternOp>(op->name, op->tag_name, call->inputs, inputs, outputs, call->body);
  }
  return rewrite<SymbolicTensor>(substitute(result, changed),
                                 [&](const SymbolicTensor& tensor) { return current(&tensor); });
}

Tensors with_replaced(const Tensors& outputs, const Tensors& cuts, const Tensors& replacements) {
  std::map<TensorKey, TensorRef> changed;
  for (size_t i = 0; i < cuts.size(); ++i) changed.emplace(key_of(*cuts[i]), replacements.at(i));
  const auto current = [&](const TensorRef& tensor) {
    const auto found = changed.find(key_of(*tensor));
    return found == changed.end() ? tensor : found->second;
  };
  Rewiring rewiring;
  for (const OperationRef& op : operations_reachable_from(outputs)) {
    const OperationRef rewritten = rewiring.of(op, current);
    if (rewritten == op) continue;
    for (const TensorRef& result : outputs_of(rewritten))
      changed.emplace(TensorKey(op.get(), result->value_index), result);
  }
  return transformed(outputs, current);
}

}  // namespace tenloom::te::graph
