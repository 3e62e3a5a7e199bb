#include "autoschedule/gpu/reduction.h"

#include <algorithm>
#include <cmath>

#include "autoschedule/gpu/costs.h"
#include "autoschedule/gpu/threads.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;
using schedule::Schedule;

namespace {

/// A thread sums in chunks of so many runs, so that the error of a long sum stays small.
constexpr int64_t kChunkRuns = 64;
constexpr int64_t kMostUnrolledRuns = 8;
constexpr int64_t kMostParts = 1024;

/// Whether one thread had better take the steps as they are written, as those of a small window.
bool is_short(const Loops& steps) {
  constexpr double kShortSum = 256;
  return std::ranges::all_of(extents_of(steps), is_constant) &&
         volume(extents_of(steps)) <= kShortSum;
}

class Planner {
 public:
  Planner(const Nest& stage, const Gpu& gpu)
      : stage_(stage),
        gpu_(gpu),
        outputs_(dense_last(stage.spatial_loops(), stage)),
        steps_(dense_last(stage.reduction_loops(), stage)),
        costs_(stage, innermost(steps_), innermost(outputs_)),
        traffic_(traffic_of({stage})),
        output_count_(count_runs(outputs_, 1)),
        step_count_(count_runs(steps_, 1)) {
    // With a fixed number of outputs, a length that is not known may be all the work there is.
    constexpr double kLongJob = 1 << 22;
    if (std::ranges::all_of(extents_of(outputs_), is_constant) &&
        !std::ranges::all_of(extents_of(steps_), is_constant))
      step_count_ = std::max(step_count_, kLongJob / output_count_);
  }

  GpuReductionPlan best() const {
    std::vector<GpuReductionPlan> plans{{.owners = block_size(gpu_)}};
    if (is_order_free(stage_)) offer_shared_steps(plans);
    std::erase_if(plans, [this](const GpuReductionPlan& plan) {
      const double bytes = exchange_bytes(stage_, plan.sharers, plan.sharers_are_neighbours, gpu_);
      return bytes * static_cast<double>(plan.owners) > static_cast<double>(gpu_.shared_bytes) / 2;
    });
    for (GpuReductionPlan& plan : plans) plan.cycles = cycles_of(plan);
    return std::ranges::min(plans, {}, &GpuReductionPlan::cycles);
  }

 private:
  void offer_shared_steps(std::vector<GpuReductionPlan>& plans) const {
    // Memory comes in sectors of 32 bytes, of which fewer neighbours would waste a part.
    constexpr double kOwnersOfASector = 8;
    const int64_t threads = block_size(gpu_);
    for (const int64_t width : {vector_width(steps_, stage_.body), int64_t{1}}) {
      const double runs = step_count_ / static_cast<double>(width);
      for (const int64_t sharers : halvings_of(threads)) {
        for (const int64_t parts : halvings_of(kMostParts)) {
          if (static_cast<double>(sharers * parts) >= 2 * runs || sharers * parts == 1) continue;
          // The kernel that adds up the parts is planned in turn, and must have less to do.
          if (static_cast<double>(2 * parts) > step_count_) continue;
          const int64_t owners = threads / sharers;
          plans.push_back({owners, sharers, true, parts, width});
          if (static_cast<double>(owners) >= std::min(kOwnersOfASector, output_count_))
            plans.push_back({owners, sharers, false, parts, width});
        }
      }
    }
  }

  double cycles_of(const GpuReductionPlan& plan) const {
    const int64_t warp = gpu_.warp_size();
    int64_t owners = plan.owners;
    while (static_cast<double>(owners) >= 2 * output_count_) owners /= 2;
    const int64_t neighbours = std::min(plan.sharers_are_neighbours ? plan.sharers : owners, warp);
    const int64_t others =
        std::min(plan.sharers_are_neighbours ? owners : plan.sharers, warp / neighbours);
    const ThreadWork run = plan.sharers_are_neighbours
                               ? costs_.of_run(plan.width, neighbours, others)
                               : costs_.of_run(plan.width, others, neighbours);
    const auto parts = static_cast<double>(plan.parts);
    Launch launch{
        std::ceil(output_count_ / static_cast<double>(owners)) * parts, owners * plan.sharers,
        run.repeated(
            std::ceil(step_count_ / static_cast<double>(plan.width * plan.sharers * plan.parts))),
        traffic_};
    launch.work += exchange_work(plan.sharers, plan.sharers_are_neighbours, gpu_);
    if (plan.parts == 1) return launch.cycles(gpu_);
    // The partial results are written, and read by a second kernel.
    const double partial_bytes = output_count_ * parts * result_of(stage_)->dtype.bytes();
    launch.traffic += 2 * partial_bytes;
    return launch.cycles(gpu_) + kLaunchCycles + kLoadCycles;
  }

  const Nest& stage_;
  const Gpu& gpu_;
  Loops outputs_, steps_;
  AccessCosts costs_;
  double traffic_, output_count_, step_count_;
};

/// The loops of a reduction, outermost first. A part or a sharer is null if there is only one.
struct StepLoops {
  VarRef part, sharer, chunk, step;
};

/// Neighbouring sharers get neighbouring runs, so that their loads are coalesced.
StepLoops split_steps(Schedule& s, const std::string& block, const GpuReductionPlan& plan) {
  const Nest nest = s.nest(block);
  const Loops steps = dense_last(nest.reduction_loops(), nest);
  s.reorder(vars_of(joined({nest.spatial_loops(), steps})));
  StepLoops loops;
  VarRef runs = fuse_into_runs(s, steps, plan.width)[0];
  if (plan.sharers > 1) std::tie(runs, loops.sharer) = s.split(runs, index_constant(plan.sharers));
  if (plan.parts > 1) std::tie(runs, loops.part) = s.split(runs, index_constant(plan.parts));
  const int64_t length = std::min(as_int(s.extent(runs)).value_or(kChunkRuns), kChunkRuns);
  std::tie(loops.chunk, loops.step) = s.split(runs, index_constant(length));
  Vars order{loops.part, loops.sharer, loops.chunk, loops.step};
  std::erase(order, VarRef());
  s.reorder(order);
  if (length <= kMostUnrolledRuns) s.set_mode(loops.step, LoopKind::kUnrolled);
  return loops;
}

void sum_in_registers(Schedule& s, const std::string& block, const StepLoops& loops,
                      const std::string& sharers_axis) {
  const bool has_one_chunk = is_int(s.extent(loops.chunk), 1);
  s.accumulate(block, loops.chunk, "local");
  if (!has_one_chunk) s.accumulate(block, loops.step, "local");
  if (loops.sharer) s.bind(loops.sharer, sharers_axis);
}

}  // namespace

bool is_order_free(const Nest& stage) {
  const auto* step = stage.body.as<Combine>();
  return step && is_schedulable(stage) && merger_of(step->reducer) && stage.is_rectangular();
}

Loops dense_last(Loops loops, const Nest& stage) {
  const Load* largest = largest_read(stage.body, [](const Load&) { return true; });
  if (!largest) return loops;
  const Access access = reads_in(largest, stage)[0];
  std::ranges::stable_partition(loops, [&](const Loop& loop) {
    return is_int(loop.extent, 1) || !access.has_stride(loop.var, 1);
  });
  return loops;
}

GpuReductionPlan plan_gpu_reduction(const Nest& stage, const Gpu& gpu) {
  return Planner(stage, gpu).best();
}

std::string explain(const GpuReductionPlan& plan, const Nest& stage) {
  return concat(stage.name, " is a reduction, with ",
                plan.sharers > 1 ? concat(plan.sharers, " threads") : "a thread",
                " for each output",
                plan.parts > 1 ? concat(" in each of ", plan.parts, " blocks.") : ".");
}

void apply(const GpuReductionPlan& plan, Schedule& s, const std::string& block, const Gpu& gpu) {
  const Nest nest = s.nest(block);
  const Loops outputs = dense_last(nest.spatial_loops(), nest);
  s.reorder(vars_of(joined({outputs, nest.reduction_loops()})));
  if (plan.sharers * plan.parts == 1 &&
      (!is_order_free(nest) || is_short(nest.reduction_loops()))) {
    s.accumulate(block, nest.reduction[0], "local");
    bind_to_blocks(s, s.fuse(vars_of(outputs)), plan.owners);
    return;
  }

  const StepLoops steps = split_steps(s, block, plan);
  const std::string total =
      steps.part ? s.accumulate(block, outputs[0].var, "global", {steps.part}) : "";
  const auto [sharers_axis, owners_axis] = plan.sharers_are_neighbours && steps.sharer
                                               ? std::pair("threadIdx.x", "threadIdx.y")
                                               : std::pair("threadIdx.y", "threadIdx.x");
  sum_in_registers(s, block, steps, sharers_axis);
  const VarRef owner = bind_to_blocks(s, s.fuse(vars_of(outputs)), plan.owners, owners_axis).second;
  if (!steps.part) return;
  s.reorder({steps.part, owner});
  s.bind(steps.part, "blockIdx.y");
  apply(plan_gpu_reduction(s.nest(total), gpu), s, total, gpu);
}

void share_steps_among(Schedule& s, const std::string& block, int64_t sharers, int64_t width) {
  sum_in_registers(s, block, split_steps(s, block, {.sharers = sharers, .width = width}),
                   "threadIdx.x");
}

}  // namespace tenloom::autoschedule
