// Reductions that threads share, and blocks too where there are few outputs.
#include <algorithm>
#include <bit>

#include "arith/simplify.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

BufferRef register_like(const BufferRef& buffer) {
  return make<Buffer>(buffer->name + "_sum", buffer->dtype, Exprs{}, "local");
}

/// The stage's step at the runs `run_at(0)` to `run_at(count - 1)`. It sums in chunks, so that the
/// error of a long sum stays small.
Stmt in_chunks(const Nest& stage, const Runs& runs, const Expr& count,
               FunctionRef<Expr(const Expr&)> run_at) {
  constexpr int64_t kChunk = 64;
  constexpr int64_t kFewSteps = 8;
  const Combine& step = *stage.body.as<Combine>();
  const BufferRef sum = register_like(step.buffers[0]);
  const Loop chunks{make_var("chunk"), arith::simplify(ceil_div(count, kChunk))};
  const Expr length = arith::simplify(min(count, kChunk));
  const bool is_short = as_int(length).value_or(kChunk) <= kFewSteps;
  const Loop steps{make_var("step"), is_constant(length) ? length : index_constant(kChunk),
                   is_short ? LoopKind::kUnrolled : LoopKind::kSerial};
  const Expr position = chunks.var * kChunk + steps.var;
  const Stmt own = if_then(
      lt(position, count),
      runs.at(run_at(position), make<Combine>(Buffers{sum}, Exprs{}, step.reducer, step.values)));
  return wrap({chunks}, allocate({sum}, sequence({store(sum, {}, neutral_values(*step.reducer)[0]),
                                                  wrap({steps}, own), with(step, [&](Combine& c) {
                                                    c.values = {load(sum, {})};
                                                  })})));
}

/// Its loops, with that last along which its largest input is dense.
Loops dense_last(Loops loops, const Nest& stage, bool* is_dense = nullptr) {
  const Load* largest = nullptr;
  for_each<Load>(stage.body, [&](const Load& read) {
    if (!largest || volume(read.buffer->shape) > volume(largest->buffer->shape)) largest = &read;
  });
  const auto is_along = [&](const Loop& loop) {
    return largest && !is_int(loop.extent, 1) &&
           reads_in(largest, stage)[0].has_stride(loop.var, 1);
  };
  if (is_dense) *is_dense = std::ranges::any_of(loops, is_along);
  std::ranges::stable_partition(loops, std::not_fn(is_along));
  return loops;
}

}  // namespace

bool is_order_free(const Nest& stage) {
  const auto* step = stage.body.as<Combine>();
  return step && is_usual(stage) && simple_operator(*step->reducer) && stage.is_rectangular();
}

Stmt one_output(const Nest& stage) {
  if (!is_order_free(stage))
    return sequence({stage.init, wrap(stage.reduction_loops(), stage.body)});
  const Combine& step = *stage.body.as<Combine>();
  const BufferRef total = register_like(step.buffers[0]);
  Nest own = stage;
  own.body = make<Combine>(Buffers{total}, Exprs{}, step.reducer, step.values);
  constexpr double kShort = 256;
  const Loops loops = stage.reduction_loops();
  const Runs runs(loops, 1);
  const bool is_short =
      std::ranges::all_of(extents_of(loops), is_constant) && volume(extents_of(loops)) <= kShort;
  const Stmt steps = is_short ? wrap(loops, own.body)
                              : in_chunks(own, runs, runs.count(), [](const Expr& i) { return i; });
  return allocate({total}, sequence({store(total, {}, stage.init.as<Store>()->value), steps,
                                     store(step.buffers[0], step.indices, load(total, {}))}));
}

Stmt shared_steps(const Nest& stage, const Loop& threads, const Loop* parts) {
  const Expr width = threads.extent * (parts ? parts->extent : index_constant(1));
  const Expr first = threads.var + (parts ? parts->var * threads.extent : index_constant(0));
  const Runs runs =
      Runs::of_vectors(dense_last(stage.reduction_loops(), stage), stage.body, estimate(width));
  return wrap({threads}, in_chunks(stage, runs, arith::simplify(ceil_div(runs.count(), width)),
                                   [&](const Expr& i) { return i * width + first; }));
}

Stmt gpu_reduction(const Nest& stage, const Gpu& gpu, Notes* notes) {
  constexpr int64_t kThreadsToFill = 1 << 17;
  constexpr int64_t kStepsForEach = 8;
  const Loops outputs = dense_last(stage.spatial_loops(), stage);
  bool is_dense = false;
  const auto steps = static_cast<int64_t>(
      std::min(volume(extents_of(dense_last(stage.reduction_loops(), stage, &is_dense))), 1e15));
  const auto count = static_cast<int64_t>(std::clamp(volume(extents_of(outputs)), 1.0, 1e15));
  const int64_t size = block_size(gpu);
  const int64_t warp = gpu.warp_size();
  // Neighbouring threads read neighbouring elements: along the steps, or else along the outputs.
  const bool along_steps = (is_dense && steps >= warp) || count < warp;
  const int64_t wanted =
      along_steps ? std::max(steps / kStepsForEach, std::min(steps, warp))
                  : std::min({kThreadsToFill / count, steps / kStepsForEach, size / warp});
  const auto sharers =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, size)));
  if (sharers == 1 || !is_order_free(stage)) {
    if (notes)
      notes->push_back(concat(stage.name, " is a reduction, with a thread for each output."));
    return on_threads(outputs, one_output(stage), gpu, false);
  }
  // With so few outputs, a length that is not known is taken to be long.
  const bool may_be_long = !std::ranges::all_of(extents_of(stage.reduction_loops()), is_constant) &&
                           std::ranges::all_of(extents_of(outputs), is_constant);
  const int64_t part_count =
      std::clamp<int64_t>(std::min(kThreadsToFill / count / sharers,
                                   may_be_long ? size : steps / sharers / (4 * kStepsForEach)),
                          1, size);
  if (notes)
    notes->push_back(concat(stage.name, " is a reduction, with ", sharers,
                            " threads for each output",
                            part_count > 1 ? concat(" in each of ", part_count, " blocks.") : "."));

  const Runs points(outputs, 1);
  const Loop sharing =
      thread_loop(along_steps ? "threadIdx.x" : "threadIdx.y", index_constant(sharers));
  const Loop owners = thread_loop(
      along_steps ? "threadIdx.y" : "threadIdx.x",
      index_constant(lanes_for(max(points.count(), 1), static_cast<int>(size / sharers))));
  const Loop blocks =
      thread_loop("blockIdx.x", arith::simplify(ceil_div(points.count(), owners.extent)));
  const auto kernel = [&](const Loops& grid, const Nest& own, const Loop* parts) {
    return wrap(joined({grid, {owners}}),
                points.at(blocks.var * owners.extent + owners.var,
                          sequence({own.init, shared_steps(own, sharing, parts)})));
  };
  if (part_count == 1) return kernel({blocks}, stage, nullptr);

  const Combine& step = *stage.body.as<Combine>();
  const Loop parts = thread_loop("blockIdx.y", index_constant(part_count));
  const Loops places = joined({stage.spatial_loops(), {{parts.var, parts.extent}}});
  const Exprs place = point_of(places);
  const BufferRef totals =
      make<Buffer>(stage.name + "_parts", step.buffers[0]->dtype, extents_of(places), "global");
  Nest first = stage;
  first.init = store(totals, place, neutral_values(*step.reducer)[0]);
  first.body = make<Combine>(Buffers{totals}, place, step.reducer, step.values);
  Nest second{
      stage.name + "_total", places, {parts.var}, {}, stage.init, with(step, [&](Combine& c) {
        c.values = {load(totals, place)};
      })};
  second.renew_loops(0);
  return allocate({totals}, sequence({kernel({blocks, parts}, first, &parts),
                                      gpu_reduction(second, gpu, nullptr)}));
}

}  // namespace tenloom::autoschedule
