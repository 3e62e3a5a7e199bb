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
constexpr int64_t kMaxParts = 1024;

/// Whether the reduction is so short, as over a small window, that a thread is better off with its
/// loops as they are written.
bool is_short(const Loops& steps) {
  constexpr double kShortSum = 256;
  return has_constant_extents(steps) && volume(extents_of(steps)) <= kShortSum;
}

class Planner {
 public:
  Planner(const Nest& stage, const Gpu& gpu)
      : stage_(stage),
        gpu_(gpu),
        outputs_(contiguous_last(stage.spatial_loops(), stage)),
        steps_(contiguous_last(stage.reduction_loops(), stage)),
        costs_(stage, innermost(steps_), innermost(outputs_)),
        traffic_(traffic_of({stage})),
        output_count_(count_runs(outputs_, 1)),
        step_count_(count_runs(steps_, 1)) {
    // If the outputs are fixed and the reduction's length is symbolic, that length may be all the
    // parallelism there is. So it is assumed to be large.
    constexpr double kAssumedPoints = 1 << 22;
    if (has_constant_extents(outputs_) && !has_constant_extents(steps_))
      step_count_ = std::max(step_count_, kAssumedPoints / output_count_);
  }

  GpuReductionPlan best() const {
    std::vector<GpuReductionPlan> plans{{.outputs_per_block = block_size(gpu_)}};
    if (is_order_free(stage_)) offer_shared_steps(plans);
    std::erase_if(plans, [this](const GpuReductionPlan& plan) {
      const double bytes =
          exchange_bytes(stage_, plan.threads_per_output, plan.reduces_along_x, gpu_);
      return bytes * static_cast<double>(plan.outputs_per_block) >
             static_cast<double>(gpu_.shared_bytes) / 2;
    });
    for (GpuReductionPlan& plan : plans) plan.cycles = cycles_of(plan);
    return std::ranges::min(plans, {}, &GpuReductionPlan::cycles);
  }

 private:
  void offer_shared_steps(std::vector<GpuReductionPlan>& plans) const {
    // Memory is read in sectors of 32 bytes. Fewer adjacent outputs would waste a part of each.
    constexpr double kOutputsPerSector = 8;
    const int64_t threads = block_size(gpu_);
    for (const int64_t width : {vector_width(steps_, stage_.body), int64_t{1}}) {
      const double runs = step_count_ / static_cast<double>(width);
      for (const int64_t threads_per_output : powers_of_two_up_to(threads)) {
        for (const int64_t parts : powers_of_two_up_to(kMaxParts)) {
          if (static_cast<double>(threads_per_output * parts) >= 2 * runs ||
              threads_per_output * parts == 1)
            continue;
          // The kernel that adds up the parts is planned in turn, and must have less to do.
          if (static_cast<double>(2 * parts) > step_count_) continue;
          const int64_t outputs_per_block = threads / threads_per_output;
          plans.push_back({outputs_per_block, threads_per_output, true, parts, width});
          if (static_cast<double>(outputs_per_block) >= std::min(kOutputsPerSector, output_count_))
            plans.push_back({outputs_per_block, threads_per_output, false, parts, width});
        }
      }
    }
  }

  double cycles_of(const GpuReductionPlan& plan) const {
    const int64_t warp = gpu_.warp_size();
    int64_t outputs_per_block = plan.outputs_per_block;
    while (static_cast<double>(outputs_per_block) >= 2 * output_count_) outputs_per_block /= 2;
    const bool along_x = plan.reduces_along_x;
    // The shape of one warp.
    const int64_t warp_x = std::min(along_x ? plan.threads_per_output : outputs_per_block, warp);
    const int64_t warp_y =
        std::min(along_x ? outputs_per_block : plan.threads_per_output, warp / warp_x);
    const ThreadWork run = along_x ? costs_.of_run(plan.width, warp_x, warp_y)
                                   : costs_.of_run(plan.width, warp_y, warp_x);
    const auto parts = static_cast<double>(plan.parts);
    Launch launch{
        std::ceil(output_count_ / static_cast<double>(outputs_per_block)) * parts,
        outputs_per_block * plan.threads_per_output,
        run.repeated(std::ceil(
            step_count_ / static_cast<double>(plan.width * plan.threads_per_output * plan.parts))),
        traffic_};
    launch.work += exchange_work(plan.threads_per_output, plan.reduces_along_x, gpu_);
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

/// The loops that a reduction's steps are split into, outermost first. `part` and `thread` are null
/// if they would have one iteration.
struct StepLoops {
  VarRef part, thread, chunk, step;
};

/// Adjacent threads get adjacent runs, so that their loads are coalesced.
StepLoops split_steps(Schedule& s, const std::string& block, const GpuReductionPlan& plan) {
  const Nest nest = s.nest(block);
  const Loops steps = contiguous_last(nest.reduction_loops(), nest);
  s.reorder(vars_of(joined({nest.spatial_loops(), steps})));
  StepLoops loops;
  VarRef runs = fuse_into_runs(s, steps, plan.width);
  if (plan.threads_per_output > 1)
    std::tie(runs, loops.thread) = s.split(runs, index_constant(plan.threads_per_output));
  if (plan.parts > 1) std::tie(runs, loops.part) = s.split(runs, index_constant(plan.parts));
  const int64_t length = std::min(as_int(s.extent(runs)).value_or(kChunkRuns), kChunkRuns);
  std::tie(loops.chunk, loops.step) = s.split(runs, index_constant(length));
  Vars order{loops.part, loops.thread, loops.chunk, loops.step};
  std::erase(order, VarRef());
  s.reorder(order);
  if (length <= kMaxUnrolledRuns) s.set_mode(loops.step, LoopKind::kUnrolled);
  return loops;
}

void sum_in_registers(Schedule& s, const std::string& block, const StepLoops& loops,
                      const std::string& reduction_axis) {
  const bool has_one_chunk = is_int(s.extent(loops.chunk), 1);
  s.accumulate(block, loops.chunk, "local");
  if (!has_one_chunk) s.accumulate(block, loops.step, "local");
  if (loops.thread) s.bind(loops.thread, reduction_axis);
}

}  // namespace

bool is_order_free(const Nest& stage) {
  const auto* step = stage.body.as<Combine>();
  return step && is_schedulable(stage) && merger_of(step->reducer) && stage.is_rectangular();
}

Loops contiguous_last(Loops loops, const Nest& stage) {
  const Load* largest = largest_read(stage.body);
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
  return concat(
      stage.name, " is a reduction, with ",
      plan.threads_per_output > 1 ? concat(plan.threads_per_output, " threads") : "a thread",
      " for each output", plan.parts > 1 ? concat(" in each of ", plan.parts, " blocks.") : ".");
}

void apply(const GpuReductionPlan& plan, Schedule& s, const std::string& block, const Gpu& gpu) {
  const Nest nest = s.nest(block);
  const Loops outputs = contiguous_last(nest.spatial_loops(), nest);
  s.reorder(vars_of(joined({outputs, nest.reduction_loops()})));
  if (plan.threads_per_output * plan.parts == 1 &&
      (!is_order_free(nest) || is_short(nest.reduction_loops()))) {
    s.accumulate(block, nest.reduction[0], "local");
    bind_to_blocks(s, s.fuse(vars_of(outputs)), plan.outputs_per_block);
    return;
  }

  const StepLoops steps = split_steps(s, block, plan);
  const std::string total =
      steps.part ? s.accumulate(block, outputs[0].var, "global", {steps.part}) : "";
  const auto [reduction_axis, output_axis] = plan.reduces_along_x && steps.thread
                                                 ? std::pair("threadIdx.x", "threadIdx.y")
                                                 : std::pair("threadIdx.y", "threadIdx.x");
  sum_in_registers(s, block, steps, reduction_axis);
  const VarRef output =
      bind_to_blocks(s, s.fuse(vars_of(outputs)), plan.outputs_per_block, output_axis);
  if (!steps.part) return;
  s.reorder({steps.part, output});
  s.bind(steps.part, "blockIdx.y");
  apply(plan_gpu_reduction(s.nest(total), gpu), s, total, gpu);
}

void share_steps_among(Schedule& s, const std::string& block, int64_t threads_per_output,
                       int64_t width) {
  sum_in_registers(
      s, block, split_steps(s, block, {.threads_per_output = threads_per_output, .width = width}),
      "threadIdx.x");
}

}  // namespace tenloom::autoschedule
