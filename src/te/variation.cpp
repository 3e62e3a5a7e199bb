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

using Operations = Variations::Operations;
using OperationSet = std::unordered_set<OperationRef>;
using Owners = std::unordered_map<OperationRef, OperationRef>;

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
  size_t known = 0;
  do {
    known = varying.size();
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
  } while (varying.size() > known);
  return varying;
}

/// The operations whose shapes differ between examples, the stages that compute those sizes, and
/// the requirements on them.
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
    if (has_ragged_shape || (op->tag_name == kRequirementTag && reads_any(op, ragged)))
      ragged.insert(op);
  }
  return ragged;
}

/// Whether `op`, which varies, is opaque or has control flow that differs between examples.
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

Owners owners_of(const Operations& operations, const Tensors& results) {
  Owners owners;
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

/// The operations that need a ragged one: its readers, the branches and loops that have a reader
/// inside but the ragged operation outside, and the outputs of a rule that it is a part of.
OperationSet in_need_of(const OperationSet& ragged, const Operations& operations,
                        const Owners& owners, const Rules& rules) {
  OperationSet found;
  for (const OperationRef& op : operations) {
    for (const TensorRef& input : tensors_in(op)) {
      if (!ragged.contains(input->op)) continue;
      for (OperationRef user = op; user && user != owners.at(input->op); user = owners.at(user))
        found.insert(user);
    }
  }
  for (const Rule& rule : rules) {
    const auto is_ragged = [&](const TensorRef& x) { return ragged.contains(x->op); };
    if (std::ranges::none_of(joined({rule.outputs, rule.inputs}), is_ragged)) continue;
    for (const TensorRef& output : rule.outputs) found.insert(output->op);
  }
  return found;
}

}  // namespace

Variations::Variations(const Operations& operations, const Tensors& results, const Rules& rules,
                       FunctionRef<bool(const OperationRef&)> is_given)
    : owners_(owners_of(operations, results)) {
  const OperationSet varying = varying_among(operations, rules, is_given);
  const OperationSet ragged = ragged_among(operations, varying);
  const OperationSet needs_ragged = in_need_of(ragged, operations, owners_, rules);

  OperationSet has_divergence_inside;
  for (const OperationRef& op : operations) {
    Variation& variation = variations_[op];
    // A loop around a divergent operation would copy each example's state in and out at each step.
    // So it goes whole into the loop over the examples.
    const bool repeats_divergence = has_divergence_inside.contains(op) && !op.as<BranchOp>();
    if (!varying.contains(op)) {
      variation = Variation::kNone;
    } else if (ragged.contains(op)) {
      variation = Variation::kLocal;
    } else if (diverges(op, varying) || repeats_divergence || needs_ragged.contains(op)) {
      variation = Variation::kDivergent;
    } else {
      variation = Variation::kValues;
    }
    if (variation == Variation::kDivergent || has_divergence_inside.contains(op))
      has_divergence_inside.insert(owners_.at(op));
  }
  for (const OperationRef& op : std::views::reverse(operations)) {
    const OperationRef& owner = owners_.at(op);
    if (owner && (of(owner) == Variation::kDivergent || of(owner) == Variation::kLocal))
      variations_[op] = Variation::kLocal;
  }
}

/// The local operations that `tensors` read, directly or through other local ones.
Operations Variations::locals_behind(const Tensors& tensors) const {
  OperationSet found;
  for (Tensors pending = tensors; !pending.empty();) {
    const OperationRef op = pending.back()->op;
    pending.pop_back();
    for (const TensorRef& input : inputs_of(*op)) {
      if (of(input->op) == Variation::kLocal && found.insert(input->op).second)
        pending.push_back(input);
    }
  }
  return {found.begin(), found.end()};
}

Tensors Variations::sharing_a_loop(const OperationRef& op, const Operations& others) const {
  Operations candidates = others;
  std::erase_if(candidates, [&](const OperationRef& other) {
    return other == op || of(other) != Variation::kDivergent || owners_.at(other) != owners_.at(op);
  });
  Tensors results = outputs_of(op);
  size_t known = 0;
  while (known < results.size()) {
    known = results.size();
    const Operations reached = operations_reachable_from(results);
    const OperationSet needed(reached.begin(), reached.end());
    const auto is_needed = [&](const OperationRef& other) { return needed.contains(other); };
    const auto joining = std::ranges::stable_partition(candidates, [&](const OperationRef& other) {
      return !is_needed(other) && std::ranges::none_of(locals_behind(outputs_of(other)), is_needed);
    });
    for (const OperationRef& other : joining) results = joined({results, outputs_of(other)});
    candidates.erase(joining.begin(), joining.end());
  }
  return results;
}

}  // namespace tenloom::te::graph
