#include "te/regions.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/text.h"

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
  for (const OperationRef& op : counters.empty() ? Operations{} : operations) {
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

/// Whether it is a constant, a view, or one operation on those. Its readers in a loop had better
/// take it in than load a copy that was made before the loop.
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
  const auto is_whole = [&](const TensorRef& x) { return x->shape.size() >= stage->axis.size(); };
  return step->op <= BinaryOp::kMul && is_element(step->a) && is_element(step->b) &&
         std::ranges::count_if(inputs, is_whole) <= 1;
}

class Placement {
 public:
  explicit Placement(const Operations& operations) : loops_(loops_behind(operations)) {}

  void note_uses(const Tensors& tensors, const Region& region) {
    for (const TensorRef& tensor : tensors) {
      const auto [home, is_first] = homes_.try_emplace(tensor->op.get(), region);
      while (!is_first && !encloses(home->second, region)) home->second = parent(home->second);
    }
  }

  /// For after all its users have been placed.
  Region place(const OperationRef& op) {
    Region& home = homes_.at(op.get());
    const LoopSet& loops = loops_[op];
    while (home.owner && LoopOp::includes(*home.owner) && !loops.contains(home.owner) &&
           !is_cheaper_than_memory(*op))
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
  Region parent(const Region& region) const { return homes_.at(region.owner); }

  bool encloses(const Region& outer, Region inner) const {
    while (inner != outer && inner.owner) inner = parent(inner);
    return inner == outer;
  }

  std::unordered_map<OperationRef, LoopSet> loops_;
  std::unordered_map<const Operation*, Region> homes_;
};

/// Moves each formula that reads a tensor ahead of an update of that tensor, where nothing else
/// holds it back. The update then needs no copy.
Operations with_reads_before_updates(const Operations& operations) {
  if (std::ranges::none_of(operations, [](auto& op) { return UpdateOp::includes(*op); }))
    return operations;
  std::unordered_map<OperationRef, Operations> readers;
  for (const OperationRef& op : operations) {
    for (const TensorRef& input : op.as<ComputeOp>() ? inputs_of(*op) : Tensors{})
      readers[input->op].push_back(op);
  }
  std::unordered_set<OperationRef> placed;
  const auto is_placed = [&](const TensorRef& tensor) { return placed.contains(tensor->op); };
  Operations order;
  for (const OperationRef& op : operations) {
    const auto* change = op.as<UpdateOp>();
    for (const OperationRef& reader : change ? readers[change->base->op] : Operations{}) {
      if (std::ranges::all_of(inputs_of(*reader), is_placed) && placed.insert(reader).second)
        order.push_back(reader);
    }
    if (placed.insert(op).second) order.push_back(op);
  }
  return order;
}

}  // namespace

std::map<Region, Operations> regions_of(const Operations& operations, const Tensors& results) {
  const auto controls = [](const OperationRef& op) { return op.as<BranchOp>() || op.as<LoopOp>(); };
  if (std::ranges::none_of(operations, controls))
    return {{Region(), with_reads_before_updates(operations)}};
  Placement placement(operations);
  placement.note_uses(results, {});
  std::map<Region, Operations> regions;
  const Operations order = with_reads_before_updates(operations);
  for (const OperationRef& op : std::views::reverse(order))
    regions[placement.place(op)].push_back(op);
  for (auto& [region, members] : regions) std::ranges::reverse(members);
  return regions;
}

}  // namespace tenloom::te::graph
