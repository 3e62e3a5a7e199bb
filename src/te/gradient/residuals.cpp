#include "te/gradient/residuals.h"

#include <algorithm>

#include "ir/constant.h"
#include "ir/traverse.h"
#include "ir/work.h"
#include "te/cuts.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

double elements_of(const Tensors& tensors) {
  double total = 0;
  for (const TensorRef& tensor : tensors) {
    double elements = 1;
    for (const Expr& extent : tensor->shape)
      elements *= static_cast<double>(as_int(extent).value_or(kTypicalSize));
    total += elements;
  }
  return total;
}

}  // namespace

Tensors residuals(const Tensors& inputs, const Tensors& outputs, const Tensors& later) {
  const double room = elements_of(inputs) + elements_of(outputs);
  Tensors at_hand = outputs;
  const auto is_output = [&](const TensorRef& tensor) {
    return std::ranges::any_of(outputs,
                               [&](auto& other) { return is_same_tensor(*other, *tensor); });
  };
  for (const OperationRef& op : operations_behind(outputs)) {
    const auto* stage = op.as<ComputeOp>();
    const bool is_cheap = stage ? !op->has_effects && (!stage->body[0].as<Reduce>() ||
                                                       elements_of(outputs_of(op)) > room)
                                : op.as<PlaceholderOp>() != nullptr;
    if (!is_cheap)
      std::ranges::remove_copy_if(outputs_of(op), std::back_inserter(at_hand), is_output);
  }
  Tensors needed = first_reached(later, at_hand);
  std::erase_if(needed, is_output);
  return needed;
}

}  // namespace tenloom::te::graph
