// Picks residuals by their size and cost, and duplicates very large temporaries for their readers.
#include "te/gradient/residuals.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "arith/estimate.h"
#include "ir/constant.h"
#include "ir/loops.h"
#include "ir/traverse.h"
#include "te/control.h"
#include "te/cuts.h"
#include "te/gradient/gradient.h"
#include "te/scans.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

double elements_of(const Tensors& tensors) {
  double total = 0;
  for (const TensorRef& tensor : tensors) total += arith::volume(tensor->shape);
  return total;
}

using Operations = std::unordered_set<OperationRef>;

bool reads_pointwise(const Operation& reader, const OperationRef& producer) {
  const auto* stage = OperationRef(&reader).as<ComputeOp>();
  bool is_pointwise = stage != nullptr;
  for_each<TensorRead>(stage, [&](const TensorRead& access) {
    is_pointwise &= access.producer->op != producer || access.indices == point_of(stage->axis);
  });
  return is_pointwise;
}

/// The formulas that it would take too much memory to store.
Operations large_among(const std::vector<OperationRef>& operations, const Tensors& results) {
  constexpr double kSmallMultiple = 4;
  constexpr double kFewElements = 1 << 21;  // Up to this many, 8 MB of float32, storing is quicker.
  double room = elements_of(results);
  Operations stored;
  for (const TensorRef& result : results) stored.insert(result->op);
  for (const OperationRef& op : operations) {
    if (op.as<PlaceholderOp>()) room += elements_of(outputs_of(op));
    if (const auto* steps = op.as<ScanOp>()) {
      for (const TensorRef& first_rows : steps->init) stored.insert(first_rows->op);
    }
  }
  const Scans scans(operations);
  Operations large;
  for (const OperationRef& op : operations) {
    if (op.as<ComputeOp>() && !op->has_effects && !stored.contains(op) && !scans.is_in_a_cell(op) &&
        elements_of(outputs_of(op)) > std::max(kSmallMultiple * room, kFewElements))
      large.insert(op);
  }
  // A statistic that is compared with its own terms, as a maximum is, must come from the same copy.
  std::unordered_map<OperationRef, std::vector<OperationRef>> readers;
  for (const OperationRef& op : operations) {
    for (const TensorRef& input : inputs_of(*op)) readers[input->op].push_back(op);
  }
  Operations statistics;
  for (const auto& [op, users] : readers) {
    if (users.size() != 1 || !op.as<ComputeOp>() || stored.contains(op) || scans.is_in_a_cell(op) ||
        !reads_pointwise(*users[0], op))
      continue;
    for (const TensorRef& terms : inputs_of(*op)) {
      if (large.contains(terms->op) && has(readers.at(terms->op), users[0])) statistics.insert(op);
    }
  }
  large.merge(statistics);
  return large;
}

/// Whether the backward pass should read a stored result of `op`, and not recompute it. `room` is
/// the most elements that a stored reduction may have.
bool is_worth_saving(const OperationRef& op, double room) {
  // Nobody could allocate a tensor whose shape comes from data.
  if (std::ranges::any_of(outputs_of(op), has_shape_from_data)) return false;
  const auto* stage = op.as<ComputeOp>();
  if (!stage) return !op.as<PlaceholderOp>();
  if (op->has_effects || op->tag_name == kOwnGradient) return true;
  return stage->body[0].as<Reduce>() && elements_of(outputs_of(op)) <= room;
}

}  // namespace

Tensors residuals(const Tensors& inputs, const Tensors& outputs, const Tensors& later) {
  const double room = elements_of(inputs) + elements_of(outputs);
  Tensors at_hand = outputs;
  const auto is_output = [&](const TensorRef& tensor) {
    return std::ranges::any_of(outputs,
                               [&](auto& other) { return is_same_tensor(*other, *tensor); });
  };
  for (const OperationRef& op : operations_reachable_from(outputs)) {
    if (is_worth_saving(op, room))
      std::ranges::remove_copy_if(outputs_of(op), std::back_inserter(at_hand), is_output);
  }
  Tensors needed = first_reached(later, at_hand);
  std::erase_if(needed, is_output);
  return needed;
}

Tensors with_recomputation(const Tensors& results, const Tensors& kept) {
  constexpr size_t kMaxCopies = 32;  // For one reader. A longer chain would not fit in a tile.
  const std::vector<OperationRef> operations = operations_reachable_from(results);
  const Operations large = large_among(operations, results);
  if (large.empty()) return results;
  const std::vector<OperationRef> unchanged = operations_reachable_from(kept);
  std::unordered_map<OperationRef, OperationRef> current;
  for (const OperationRef& op : unchanged) current[op] = op;
  const auto output = [](const OperationRef& op, const SymbolicTensor& like) {
    return outputs_of(op)[static_cast<size_t>(like.value_index)];
  };
  Rewiring rewiring;
  for (const OperationRef& op : operations) {
    if (current.contains(op)) continue;
    std::vector<OperationRef> chain =
        operations_reachable_from(outputs_of(op), [&](const OperationRef& o) {
          // Any operation that is not large is shown as a placeholder, which ends the search there.
          return o == op || large.contains(o) ? o : placeholder("", {}, kBool)->op;
        });
    std::erase_if(chain, [&](const OperationRef& other) { return !large.contains(other); });
    if (large.contains(op) || chain.size() > kMaxCopies) chain.clear();
    std::unordered_map<OperationRef, OperationRef> copies;
    const auto with_copies = [&](const OperationRef& reader) {
      return rewiring.of(reader, [&](const TensorRef& tensor) {
        const OperationRef source = (copies.contains(tensor->op) ? copies : current).at(tensor->op);
        return source == tensor->op ? tensor : output(source, *tensor);
      });
    };
    for (const OperationRef& stage : chain)
      copies[stage] =
          with(*with_copies(stage).as<ComputeOp>(), [](ComputeOp& c) { c.name += "_again"; });
    current[op] = with_copies(op);
  }
  return transformed(results, [&](const TensorRef& t) { return output(current.at(t->op), *t); });
}

}  // namespace tenloom::te::graph
