// Finds and replaces the tensors at which a graph is cut.
#include "te/cuts.h"

#include <map>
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

Tensors with_replaced(const Tensors& outputs, const Tensors& cuts, const Tensors& replacements) {
  std::map<TensorKey, TensorRef> changed;
  for (size_t i = 0; i < cuts.size(); ++i) changed.emplace(key_of(*cuts[i]), replacements.at(i));
  const auto current = [&](const SymbolicTensor& tensor) {
    const auto found = changed.find(key_of(tensor));
    return found == changed.end() ? TensorRef(&tensor) : found->second;
  };
  for (const OperationRef& op : operations_reachable_from(outputs)) {
    const OperationRef rewritten = rewrite<SymbolicTensor>(op, current);
    if (rewritten == op) continue;
    for (const TensorRef& result : outputs_of(rewritten))
      changed.emplace(TensorKey(op.get(), result->value_index), result);
  }
  return transformed(outputs, [&](const TensorRef& tensor) { return current(*tensor); });
}

}  // namespace tenloom::te::graph
