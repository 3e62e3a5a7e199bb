#include "autoschedule/roofline.h"

#include <algorithm>
#include <unordered_map>

#include "autoschedule/gpu/costs.h"
#include "autoschedule/running.h"
#include "autoschedule/scatter.h"
#include "graph/access.h"
#include "graph/constants.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

/// A fused multiply-add counts as two.
double operations_per_cycle(int64_t element_bytes, const Machine& machine) {
  if (machine.gpu) return 2 * kSchedulers * static_cast<double>(machine.gpu->processors * kWarp);
  const int64_t lanes = machine.threads * machine.arithmetic_units * machine.lanes(element_bytes);
  return static_cast<double>(machine.has_fma ? 2 * lanes : lanes);
}

/// Choices, packs and conversions only move values.
bool is_arithmetic(const Expr& e) {
  const auto* call = e.as<Call>();
  return e.as<Binary>() || (call && call->op >= Intrinsic::kMulAdd && call->op != Intrinsic::kPack);
}

double operations_in(const NodeRef& root) {
  double count = 0;
  for_each<ExprNode>(root, [&](const ExprNode& node) {
    const Expr e = &node;
    if (is_arithmetic(e) && !e->dtype.is_index() && e->dtype != kBool) ++count;
  });
  return count;
}

/// The loops that a stage is written with but never runs, since its strategy has a lower order.
Vars loops_left_out(const Nest& stage) {
  if (const auto scatter = plan_scatter(stage)) return scatter->named_loops;
  if (const auto running = plan_running(stage)) return {running->steps.var};
  return {};
}

double trips(const Expr& extent) { return contains<Load>(extent) ? 1 : volume({extent}); }

class WorkCounter {
 public:
  explicit WorkCounter(const Machine& machine) : machine_(machine) {}

  void add_stage(const Nest& stage) {
    const Vars left_out = loops_left_out(stage);
    double times = 1;
    for (const Loop& loop : stage.loops) times *= has(left_out, loop.var) ? 1 : trips(loop.extent);
    add_code(stage.body, times);
  }

  void add_code(const Stmt& s, double times) {
    if (const auto* loop = s.as<For>()) return add_code(loop->body, times * trips(loop->extent));
    if (const auto* block = s.as<Block>()) return add_code(block->body, times);
    if (s.as<Store>() || s.as<Combine>()) return add_write(s, times);
    for_each_child(*s, [&](const Node& child) {
      if (StmtNode::includes(child)) add_code(static_cast<const StmtNode*>(&child), times);
    });
  }

  Workload total(const Buffers& parameters) {
    // A gather may touch far less than its whole table.
    for (const BufferRef& buffer : parameters)
      work_.bytes += std::min(bytes_of(buffer), accesses_[buffer] * buffer->dtype.bytes());
    return work_;
  }

 private:
  void add_write(const Stmt& s, double times) {
    const double operations = times * operations_in(s);
    work_.operations += operations;
    work_.arithmetic_cycles += operations / operations_per_cycle(widest_element(s), machine_);
    for_each<Load>(s, [&](const Load& load) { accesses_[load.buffer] += times; });
    for (const BufferRef& buffer : buffers_written(s)) accesses_[buffer] += times;
  }

  const Machine& machine_;
  Workload work_;
  std::unordered_map<BufferRef, double> accesses_;
};

}  // namespace

Workload Workload::of(Graph& graph, const Machine& machine) {
  WorkCounter counter(machine);
  for_each_step(graph.body, [&](const Step& step) {
    if (const auto* stage = step.as<Nest>()) counter.add_stage(*stage);
    if (const auto* opaque = step.as<Opaque>()) counter.add_code(opaque->code, 1);
  });
  return counter.total(buffers_of(*graph.func));
}

double memory_cycles(double bytes, double footprint, const Machine& machine) {
  if (machine.gpu) return bytes / (kMemoryRate * static_cast<double>(machine.gpu->processors));
  return machine.cycles_to_read(bytes, footprint) / static_cast<double>(machine.threads);
}

}  // namespace tenloom::autoschedule
