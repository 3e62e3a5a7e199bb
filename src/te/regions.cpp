// Sinks operations into branches, hoists them out of loops, and orders reads before updates.
#include "te/regions.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "te/scans.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

using Operations = std::vector<OperationRef>;
using LoopSet = std::set<const Operation*>;

/// For each operation, the loops whose state or counter it depends on.
std::unordered_map<OperationRef, LoopSet> loops_behind(const Operations& operations) {
  std::unordered_map<OperationRef, LoopSet> behind;
  std::unordered_map<const Var*, const Operation*> counters;
  for (const OperationRef& op : operations) {
    if (!op.as<LoopOp>()) continue;
    counters[op.as<LoopOp>()->counter->var.get()] = op.get();
    for (const TensorRef& state : op.as<LoopOp>()->state) behind[state->op].insert(op.get());
  }
  if (counters.empty()) return behind;
  for (const OperationRef& op : operations) {
    LoopSet& own = behind[op];
    for_each<Var>(op, [&](const Var& var) {
      if (counters.contains(&var)) own.insert(counters[&var]);
    });
    for (const TensorRef& input : inputs_of(*op))
      own.insert(behind[input->op].begin(), behind[input->op].end());
    own.erase(op.get());
  }
  return behind;
}

/// Whether `op` is a constant, a view, or one addition, subtraction or product of those. Such a
/// stage is not hoisted: inlining it in the loop is cheaper than loading a stored copy.
bool is_cheaper_than_memory(const Operation& op) {
  const auto is_element = [](const Expr& e) {
    const Expr value = e.as<Cast>() ? e.as<Cast>()->value : e;
    const auto* access = value.as<TensorRead>();
    return access ? std::ranges::none_of(access->indices,
                                         [](auto& i) { return contains<TensorRead>(i); })
                  : !contains<TensorRead>(value) && value->size == 1;
  };
  const auto* stage = OperationRef(&op).as<ComputeOp>();
  if (!stage || stage->axis.empty() || stage->body.size() > 1) return false;
  const auto* step = stage->body[0].as<Binary>();
  if (!step) return is_element(stage->body[0]);
  const Tensors inputs = inputs_of(op);
  const auto has_full_rank = [&](const TensorRef& x) {
    return x->shape.size() >= stage->axis.size();
  };
  const bool is_cheap =
      step->op == BinaryOp::kAdd || step->op == BinaryOp::kSub || step->op == BinaryOp::kMul;
  return is_cheap && is_element(step->a) && is_element(step->b) &&
         std::ranges::count_if(inputs, has_full_rank) <= 1;
}

class Placement {
 public:
  explicit Placement(const Operations& operations)
      : loops_(loops_behind(operations)), scans_(operations) {}

  void note_uses(const Tensors& tensors, const ControlRegion& region) {
    for (const TensorRef& tensor : tensors) {
      const auto [home, is_first] = homes_.try_emplace(tensor->op.get(), region);
      while (!is_first && !encloses(home->second, region)) home->second = parent(home->second);
    }
  }

  /// Settles the region of `op`, and notes the uses that it makes. All its users must be placed.
  ControlRegion place(const OperationRef& op) {
    ControlRegion& home = homes_.at(op.get());
    const LoopSet& loops = loops_[op];
    while (home.owner && LoopOp::includes(*home.owner) && !loops.contains(home.owner) &&
           !is_cheaper_than_memory(*op) && !scans_.is_a_part(op))
      home = parent(home);
    for (const Operation* loop : loops) {
      if (!encloses({loop}, home)) {
        fail(ErrorKind::kValue, "'", op->name, "' belongs to the body of the loop '", loop->name,
             "', but is used outside it: carry it in the loop's state");
      }
    }
    if (const auto* branch = op.as<BranchOp>()) {
      note_uses(tensors_in(branch->condition), home);
      for (const TensorRef& result : branch->then_values) {
        for (const Expr& extent : result->shape) note_uses(tensors_in(extent), home);
      }
      note_uses(branch->then_values, {op.get()});
      note_uses(branch->else_values, {op.get(), true});
    } else if (const auto* loop = op.as<LoopOp>()) {
      note_uses(joined({tensors_in(loop->counter), loop->init}), home);
      note_uses(joined({loop->state, loop->update}), {op.get()});
    } else {
      note_uses(inputs_of(*op), home);
    }
    return home;
  }

 private:
  ControlRegion parent(const ControlRegion& region) const { return homes_.at(region.owner); }

  bool encloses(const ControlRegion& outer, ControlRegion inner) const {
    while (inner != outer && inner.owner) inner = parent(inner);
    return inner == outer;
  }

  std::unordered_map<OperationRef, LoopSet> loops_;
  Scans scans_;  // The parts of a scan share its buffers, and so are hoisted only along with it.
  std::unordered_map<const Operation*, ControlRegion> homes_;
};

/// Moves each formula that reads a tensor ahead of an update of that tensor, where nothing else
/// holds it back. The update then needs no copy.
Operations with_reads_before_updates(const Operations& operations) {
  if (std::ranges::none_of(operations, [](auto& op) { return UpdateOp::includes(*op); }))
    return operations;
  std::unordered_map<OperationRef, Operations> readers;
  for (const OperationRef& op : operations) {
    if (!op.as<ComputeOp>()) continue;
    for (const TensorRef& input : inputs_of(*op)) readers[input->op].push_back(op);
  }
  std::unordered_set<OperationRef> placed;
  const auto is_placed = [&](const TensorRef& tensor) { return placed.contains(tensor->op); };
  Operations order;
  for (const OperationRef& op : operations) {
    if (const auto* change = op.as<UpdateOp>()) {
      for (const OperationRef& reader : readers[change->base->op]) {
        if (std::ranges::all_of(inputs_of(*reader), is_placed) && placed.insert(reader).second)
          order.push_back(reader);
      }
    }
    if (placed.insert(op).second) order.push_back(op);
  }
  return order;
}

}  // namespace

std::map<ControlRegion, Operations> regions_of(const Operations& operations,
                                               const Tensors& results) {
  const auto controls = [](const OperationRef& op) { return op.as<BranchOp>() || op.as<LoopOp>(); };
  if (std::ranges::none_of(operations, controls))
    return {{ControlRegion(), with_reads_before_updates(operations)}};
  Placement placement(operations);
  placement.note_uses(results, {});
  std::map<ControlRegion, Operations> regions;
  const Operations order = with_reads_before_updates(operations);
  for (const OperationRef& op : std::views::reverse(order))
    regions[placement.place(op)].push_back(op);
  for (auto& [region, members] : regions) std::ranges::reverse(members);
  return regions;
}

}  // namespace tenloom::te::graph
