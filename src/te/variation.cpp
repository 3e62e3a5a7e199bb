// Propagates variation forward through a graph, and divergence outward through its regions.
#include "te/variation.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/traverse.h"
#include "te/control.h"
#include "te/regions.h"
#include "te/scans.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

using Operations = std::vector<OperationRef>;
using OperationSet = std::unordered_set<OperationRef>;

bool reads_any(const NodeRef& code, const OperationSet& operations) {
  return std::ranges::any_of(tensors_in(code),
                             [&](const TensorRef& x) { return operations.contains(x->op); });
}

/// The operations that vary. A state or a head precedes the operations that show whether it does,
/// so this iterates to a fixed point.
OperationSet varying_among(const Operations& operations, const Rules& rules,
                           FunctionRef<bool(const OperationRef&)> is_given) {
  OperationSet varying;
  const auto propagate = [&](const Tensors& from, const Tensors& to) {
    if (std::ranges::none_of(from, [&](const TensorRef& x) { return varying.contains(x->op); }))
      return;
    for (const TensorRef& tensor : to) varying.insert(tensor->op);
  };
  for (size_t known = SIZE_MAX; std::exchange(known, varying.size()) != varying.size();) {
    for (const OperationRef& op : operations) {
      if (is_given(op) || reads_any(op, varying)) varying.insert(op);
      if (const auto* scan = op.as<ScanOp>())
        propagate(outputs_of(op), joined({scan->state, scan->init, scan->update}));
      if (const auto* loop = op.as<LoopOp>()) {
        for (size_t i = 0; i < loop->state.size(); ++i)
          propagate({loop->init[i], loop->update[i]}, {loop->state[i]});
      }
    }
    for (const Rule& rule : rules) {
      propagate(joined({rule.outputs, rule.inputs, rule.gradients}),
                joined({rule.outputs, rule.heads}));
    }
  }
  return varying;
}

/// The varying operations that follow from a size that varies. An operation with a gradient of its
/// own passes that on only through its shape, so that the gradient can attach to its batched form.
OperationSet ragged_among(const Operations& operations, const OperationSet& varying) {
  OperationSet ragged;
  for (const OperationRef& op : operations) {
    Exprs extents;
    for (const TensorRef& result : outputs_of(op)) extents = joined({extents, result->shape});
    const auto note_size = [&](const Var& var) {
      const auto* source = var.source.as<SymbolicTensor>();
      if (source && source->op->tag_name != kRequirementTag && varying.contains(source->op))
        ragged.insert(source->op);
    };
    for_each<Var>(op, note_size);
    for (const Expr& extent : extents) for_each<Var>(extent, note_size);
    const bool has_ragged_shape =
        std::ranges::any_of(extents, [&](const Expr& extent) { return reads_any(extent, ragged); });
    if (has_ragged_shape || (op->tag_name != kOwnGradient && reads_any(op, ragged)))
      ragged.insert(op);
  }
  return ragged;
}

/// Whether `op`, which varies, would itself take another course for another example.
bool diverges(const OperationRef& op, const OperationSet& varying) {
  if (const auto* branch = op.as<BranchOp>()) return reads_any(branch->condition, varying);
  if (const auto* loop = op.as<LoopOp>()) {
    return reads_any(loop->counter, varying) ||
           (loop->stops_early && varying.contains(loop->state[0]->op));
  }
  if (const auto* change = op.as<UpdateOp>())
    return std::ranges::any_of(change->axis, [&](auto& axis) { return reads_any(axis, varying); });
  return op.as<ExternOp>() != nullptr;
}

/// The branch, the loop or the scan that each operation is directly a part of, if any.
std::unordered_map<OperationRef, OperationRef> owners_of(const Operations& operations,
                                                         const Tensors& results) {
  std::unordered_map<OperationRef, OperationRef> owners;
  for (const auto& [region, members] : regions_of(operations, results)) {
    for (const OperationRef& op : members) owners[op] = region.owner;
  }
  const Scans scans(operations);
  for (const OperationRef& op : operations) {
    if (!op.as<ScanOp>()) continue;
    for (const OperationRef& stage : scans.cell_of(op)) owners[stage] = op;
    for (const TensorRef& state : op.as<ScanOp>()->state) owners[state->op] = op;
  }
  return owners;
}

}  // namespace

std::unordered_map<OperationRef, Variation> variations_of(
    const Operations& operations, const Tensors& results, const Rules& rules,
    FunctionRef<bool(const OperationRef&)> is_given) {
  const OperationSet varying = varying_among(operations, rules, is_given);
  const OperationSet ragged = ragged_among(operations, varying);
  const auto owners = owners_of(operations, results);

  std::unordered_map<OperationRef, Variation> variations;
  OperationSet holders;  // The operations that have a divergent one inside.
  for (const OperationRef& op : operations) {
    Variation& variation = variations[op];
    // A loop around a divergent operation would copy each example's state in and out at each step.
    // So it goes whole into the loop over the examples.
    const bool repeats_divergence = holders.contains(op) && !op.as<BranchOp>();
    if (!varying.contains(op)) {
      variation = Variation::kNone;
    } else if (ragged.contains(op)) {
      variation = Variation::kLocal;
    } else if (diverges(op, varying) || repeats_divergence || reads_any(op, ragged)) {
      variation = Variation::kDivergent;
    } else {
      variation = Variation::kValues;
    }
    if (variation == Variation::kDivergent || holders.contains(op)) holders.insert(owners.at(op));
  }
  for (const OperationRef& op : std::views::reverse(operations)) {
    const OperationRef& owner = owners.at(op);
    if (owner && variations.at(owner) >= Variation::kDivergent) variations[op] = Variation::kLocal;
  }
  return variations;
}

}  // namespace tenloom::te::graph
