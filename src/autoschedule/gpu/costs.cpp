#include "autoschedule/gpu/costs.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "graph/access.h"
#include "graph/constants.h"
#include "ir/work.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

ThreadWork& ThreadWork::operator+=(const ThreadWork& more) {
  instructions += more.instructions;
  lines += more.lines;
  stall_cycles += more.stall_cycles;
  return *this;
}

ThreadWork ThreadWork::repeated(double runs) const {
  constexpr double kRunsInFlight = 2;
  return {instructions * runs, lines * runs, stall_cycles * std::ceil(runs / kRunsInFlight)};
}

AccessCosts::AccessCosts(const Nest& stage, const VarRef& along, const VarRef& across)
    : operations_(static_cast<double>(operation_cycles(stage.body))) {
  const auto add = [&](const Access& access, DType dtype) {
    const auto element = static_cast<double>(dtype.bytes());
    const auto bytes_along = [&](const VarRef& loop) -> double {
      if (!loop) return 0;
      const auto stride = access.stride(loop);
      // If the address is not linear in the loop, each thread is assumed to touch its own line.
      return stride ? std::abs(static_cast<double>(estimate(stride->to_expr()))) * element
                    : kCacheLineBytes;
    };
    accesses_.push_back({element, bytes_along(along), bytes_along(across)});
  };
  for_each<Load>(stage.body, [&](const Load& read) {
    // The first access is the load itself. Any others are the loads in its subscripts.
    add(reads_in(&read, stage)[0], read.dtype);
  });
  for_each<Store>(stage.body,
                  [&](const Store& write) { add(write_in(&write, stage), write.buffer->dtype); });
}

ThreadWork AccessCosts::of_run(int64_t width, int64_t threads_along, int64_t threads_across) const {
  constexpr double kAddressInstructions = 6;
  const auto points = static_cast<double>(width);
  ThreadWork work{kAddressInstructions + operations_ * points, 0, kLoadCycles};
  for (const Strides& access : accesses_) {
    const bool is_one_vector = access.along <= access.element;
    // Count the lines that one instruction of the warp touches: at most one for each distinct
    // address, and at most as many as cover the span of the addresses.
    double span = access.element + (is_one_vector ? (points - 1) * access.along : 0);
    double lines = 1;
    for (const auto& [threads, step] :
         {std::pair(threads_along, points * access.along), {threads_across, access.across}}) {
      span += static_cast<double>(threads - 1) * step;
      lines = std::min(lines * static_cast<double>(step > 0 ? threads : 1),
                       std::ceil(span / kCacheLineBytes));
    }
    const double instructions = is_one_vector ? 1 : points;
    work += {instructions, instructions * lines, 0};
  }
  return work;
}

namespace {

bool uses_shuffles(int64_t threads_per_output, bool along_x, const Gpu& gpu) {
  return gpu.type != kDLOpenCL && along_x && threads_per_output >= gpu.warp_size();
}

}  // namespace

double exchange_bytes(const Nest& stage, int64_t threads_per_output, bool along_x, const Gpu& gpu) {
  int64_t element_bytes = 0;
  bool shuffles = uses_shuffles(threads_per_output, along_x, gpu);
  for (const BufferRef& result : buffers_written(stage.body)) {
    element_bytes += result->dtype.bytes();
    shuffles &= result->dtype.bits >= 32;
  }
  const int64_t slots = shuffles ? threads_per_output / gpu.warp_size() : threads_per_output;
  return slots > 1 ? static_cast<double>(slots * element_bytes) : 0;
}

ThreadWork exchange_work(int64_t threads_per_output, bool along_x, const Gpu& gpu) {
  constexpr double kShuffleCycles = 25;
  const double tree_levels = std::log2(static_cast<double>(threads_per_output));
  if (!uses_shuffles(threads_per_output, along_x, gpu))
    return {4 * tree_levels, 2 * tree_levels, tree_levels * kBarrierCycles};
  return {2 * tree_levels, tree_levels,
          tree_levels * kShuffleCycles +
              (threads_per_output > gpu.warp_size() ? 2 * kBarrierCycles : 0)};
}

double traffic_of(const std::vector<Nest>& stages, const Buffers& on_chip) {
  std::unordered_map<BufferRef, double> touched;
  Buffers in_order;
  for (const Nest& stage : stages) {
    const double points = volume(extents_of(stage.loops));
    for_each<Buffer>(stage.body, [&](const Buffer& buffer) {
      if (!touched.contains(&buffer) && !has(on_chip, BufferRef(&buffer)))
        in_order.emplace_back(&buffer);
      touched[&buffer] += points * static_cast<double>(buffer.dtype.bytes());
    });
  }
  double bytes = 0;
  for (const BufferRef& buffer : in_order) bytes += std::min(touched[buffer], bytes_of(buffer));
  return bytes;
}

double Launch::cycles(const Gpu& gpu) const {
  constexpr double kBlockStartCycles = 30;
  const auto processors = static_cast<double>(gpu.processors);
  const double busy_processors = std::clamp(blocks, 1.0, processors);
  const double blocks_per_processor = std::ceil(blocks / processors);
  const double warps_per_processor =
      blocks_per_processor * static_cast<double>(ceil_div(threads, gpu.warp_size()));
  const double resident = std::floor(
      std::min({kMaxResidentBlocks, kMaxResidentThreads / static_cast<double>(threads),
                std::max(static_cast<double>(gpu.shared_bytes) / (shared_bytes + 1), 1.0)}));

  const double memory_cycles =
      traffic / std::min(kMemoryRate * processors, kFetchRate * busy_processors);
  const double issue_cycles =
      warps_per_processor * std::max(work.instructions / kSchedulers, work.lines) +
      blocks_per_processor * kBlockStartCycles;
  const double latency_cycles = std::ceil(blocks_per_processor / resident) * work.stall_cycles;
  // The three overlap, though never wholly. Unlike their maximum, their norm lets the smaller two
  // still tell plans apart.
  return kLaunchCycles + std::hypot(memory_cycles, issue_cycles, latency_cycles);
}

}  // namespace tenloom::autoschedule
