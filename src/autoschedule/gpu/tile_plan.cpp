#include "autoschedule/gpu/tile_plan.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "autoschedule/gpu/costs.h"
#include "autoschedule/gpu/reduction.h"
#include "autoschedule/gpu/threads.h"
#include "graph/access.h"
#include "ir/build.h"
#include "runtime/gpu/device_code.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

struct Shape {
  BySide<int64_t> team_tile, teams;
};

// The candidate shapes for scalar arithmetic, for `mma.sync` and for `wgmma`.
constexpr auto kScalarShapes = std::to_array<Shape>({{{64, 64}, {2, 4}},
                                                     {{64, 64}, {2, 2}},
                                                     {{32, 64}, {4, 2}},
                                                     {{32, 64}, {2, 2}},
                                                     {{32, 64}, {4, 1}},
                                                     {{32, 32}, {4, 2}},
                                                     {{32, 32}, {2, 2}},
                                                     {{16, 32}, {4, 2}},
                                                     {{16, 32}, {2, 2}},
                                                     {{16, 16}, {2, 2}},
                                                     {{16, 16}, {4, 1}},
                                                     {{8, 32}, {2, 2}},
                                                     {{8, 16}, {2, 1}}});
constexpr auto kWarpShapes = std::to_array<Shape>({{{64, 64}, {2, 4}},
                                                   {{64, 64}, {2, 2}},
                                                   {{64, 32}, {2, 4}},
                                                   {{32, 64}, {2, 2}},
                                                   {{64, 32}, {2, 2}},
                                                   {{32, 32}, {2, 2}},
                                                   {{16, 32}, {2, 2}},
                                                   {{16, 16}, {2, 2}},
                                                   {{16, 16}, {4, 1}},
                                                   {{16, 16}, {1, 4}}});
constexpr auto kWarpGroupShapes = std::to_array<Shape>({{{64, 256}, {2, 1}},
                                                        {{64, 128}, {4, 1}},
                                                        {{64, 128}, {2, 1}},
                                                        {{64, 128}, {1, 1}},
                                                        {{64, 64}, {2, 1}},
                                                        {{64, 64}, {1, 1}}});

/// The resources that a block holds, and the work that it does for each slab.
struct Demands {
  double shared_bytes = 0;
  double registers = 0;          // Per thread.
  double fetched_bytes = 0;      // From global memory.
  double read_bytes = 0;         // From shared memory.
  double instructions = 0;       // For all its warps, without the matrix instructions.
  bool waits_for_loads = false;  // Whether any operand is copied through registers.
};

Demands demands_of(const MatrixProduct& product, const TilePlan& plan, const Gpu& gpu) {
  // An index takes two registers where a size is not known.
  const double index_words = has_constant_extents(product.stage.loops) ? 1 : 2;
  const auto threads = static_cast<double>(plan.threads());
  const auto slab = static_cast<double>(plan.slab);
  const auto area = static_cast<double>(plan.tile(kRows) * plan.tile(kColumns));
  const auto words = [](DType dtype) { return static_cast<double>(ceil_div(dtype.bytes(), 4)); };
  Demands demands{.registers = 32 * index_words};
  for (const BufferRef& sum : product.step().buffers)
    demands.registers += area / threads * words(sum->dtype);
  constexpr double kLoopInstructions = 16;  // For each warp and slab.
  demands.instructions =
      (kLoopInstructions * threads + (plan.instruction ? 0 : area * slab)) / kWarp;
  for (const size_t side : {kRows, kColumns}) {
    for (const TileOperand& operand : product.operands[side]) {
      const Route route = plan.route_of(operand, side, gpu);
      const auto bytes = static_cast<double>(operand.value->dtype.bytes());
      const double elements = static_cast<double>(plan.tile(side)) * slab;
      const double copies = elements / static_cast<double>(route.run);
      demands.shared_bytes +=
          static_cast<double>(plan.stages * (plan.tile(side) + route.padding)) * slab * bytes;
      demands.fetched_bytes += elements * bytes;
      demands.instructions += copies / kWarp * (route.is_asynchronous ? 3 : 8);
      if (!route.is_asynchronous) {
        // Each element waits in a register, and each load keeps its source address and its index in
        // shared memory.
        demands.registers +=
            copies / threads *
            (static_cast<double>(route.run) * words(operand.value->dtype) + 2 + index_words);
        demands.waits_for_loads = true;
      }
      const double read = elements * bytes * static_cast<double>(plan.teams[other_side(side)]);
      demands.read_bytes += read;
      if (plan.reads_shared()) continue;
      const auto length = static_cast<double>(plan.team_tile[side]);
      const double fragment = plan.instruction ? length / 4
                                               : length / static_cast<double>(kScalarTeam[side]) *
                                                     words(operand.value->dtype);
      demands.registers += 2 * fragment;
      demands.instructions +=
          std::ceil(fragment / 4) * slab / static_cast<double>(plan.step()) * threads / kWarp;
    }
  }
  if (plan.instruction) {
    const int64_t sums = plan.tile(kRows) * plan.pitch_of_sums() * plan.instruction->sum.bytes();
    demands.shared_bytes = std::max(demands.shared_bytes, static_cast<double>(sums));
  }
  return demands;
}

/// How many blocks fit a multiprocessor at once, which is zero if not even one does.
int64_t resident_blocks(const TilePlan& plan, const Demands& demands, const Gpu& gpu) {
  constexpr double kMaxResidentTiles = 8;
  constexpr double kReservedBytes = 1024;  // The shared memory that CUDA reserves in each block.
  const auto shared_bytes = static_cast<double>(gpu.shared_bytes);
  if (plan.threads() > gpu.max_threads || demands.registers > Gpu::kMaxRegistersPerThread) return 0;
  return static_cast<int64_t>(std::min(
      {kMaxResidentTiles, (shared_bytes + kReservedBytes) / (demands.shared_bytes + kReservedBytes),
       static_cast<double>(gpu.registers_per_processor()) / demands.registers /
           static_cast<double>(plan.threads())}));
}

double cycles_of(const MatrixProduct& product, const TilePlan& plan, const Demands& demands,
                 const Gpu& gpu) {
  // These are fitted to the times of 1,400 plans for 34 products on an H100, where the cheapest
  // plan then averages 5% slower than the fastest.
  constexpr double kExposedWriting = 2;  // A block on its own writes at half the rate.
  constexpr double kWarpsThatStall = 2;
  constexpr double kSlabBarrierCycles = 300;  // With the time to fill the arithmetic's pipeline.
  constexpr double kNextLaunchCycles = 2000;  // It is issued while the first kernel runs.
  const auto count = [](const Loops& loops, int64_t each) {
    return std::ceil(volume(extents_of(loops)) / static_cast<double>(each));
  };
  const double tiles = count(product.batches, 1) * count(product.loops[kRows], plan.tile(kRows)) *
                       count(product.loops[kColumns], plan.tile(kColumns));
  const double blocks =
      std::ceil(tiles * static_cast<double>(plan.parts) / static_cast<double>(gpu.processors));
  const double waves = std::ceil(blocks / static_cast<double>(resident_blocks(plan, demands, gpu)));
  const double slabs = count(product.stage.reduction_loops(), plan.slab * plan.parts);
  const auto area = static_cast<double>(plan.tile(kRows) * plan.tile(kColumns));

  // A slab occupies the multiprocessor's busiest unit for `busy` cycles. A block with no other to
  // hide its latency takes `alone` cycles, since it also waits: for its own warps, at its barrier,
  // and for copies that are not far enough ahead.
  const double products =
      plan.instruction ? area * static_cast<double>(plan.slab) / plan.instruction->rate : 0;
  const double fetching = demands.fetched_bytes / kFetchRate;
  const double busy = std::max({products, demands.instructions / kSchedulers, fetching,
                                (demands.read_bytes + demands.fetched_bytes) / kCacheLineBytes});
  const double warps = static_cast<double>(plan.threads()) / static_cast<double>(gpu.warp_size());
  const double stalls = plan.reads_shared() ? 0 : busy * kWarpsThatStall / warps;
  const double ahead = demands.waits_for_loads ? 1 : static_cast<double>(plan.lookahead());
  const double alone = std::max(busy + stalls + (plan.in_flight() > 0 ? 0 : kSlabBarrierCycles),
                                (kLoadCycles + fetching) / ahead);

  const double writing = area * 4 / kFetchRate;
  const double total = std::max(blocks * (slabs * busy + writing),
                                waves * (slabs * alone + kExposedWriting * writing)) +
                       waves * 2 * kLoadCycles;
  return kLaunchCycles + total + (plan.parts > 1 ? kNextLaunchCycles + blocks * writing : 0);
}

std::span<const Shape> shapes_for(const MatrixInstruction* instruction) {
  if (!instruction) return kScalarShapes;
  if (instruction->reads_shared()) return kWarpGroupShapes;
  return kWarpShapes;
}

/// Adds every plan for this instruction that fits the device. A null one is scalar arithmetic.
void add_plans(const MatrixProduct& product, const MatrixInstruction* instruction, const Gpu& gpu,
               std::vector<TilePlan>& plans) {
  const bool reads_shared = instruction && instruction->reads_shared();
  const int64_t line = instruction ? kCacheLineBytes / instruction->a.bytes() : 16;
  int64_t max_stages = 2;
  if (gpu.copies_asynchronously()) max_stages = reads_shared ? 6 : 4;
  const int64_t max_parts = is_order_free(product.stage) ? 16 : 1;
  const double depth = volume(extents_of(product.stage.reduction_loops()));
  for (const Shape& shape : shapes_for(instruction)) {
    for (const int64_t slab : {line, line / 2}) {
      if (slab < line && reads_shared) continue;
      // AMD's compiler hoists the loads of a slab's steps, and spills if they are many.
      if (slab == line && gpu.type == kDLROCM) continue;
      // A tie goes to the first plan, and a deeper pipeline is a few percent faster.
      for (int64_t stages = max_stages; stages >= 2; --stages) {
        TilePlan plan{instruction, shape.team_tile, shape.teams, slab, stages};
        const Demands demands = demands_of(product, plan, gpu);
        const int64_t resident = resident_blocks(plan, demands, gpu);
        // Copies through registers run only one slab ahead.
        if (resident == 0 || (demands.waits_for_loads && stages > 2)) continue;
        // The registers for operands that pass through them are only a guess, and too low a limit
        // would cause spills.
        plan.resident_blocks = demands.waits_for_loads ? 1 : resident;
        do {
          plan.cycles = cycles_of(product, plan, demands, gpu);
          plans.push_back(plan);
          plan.parts *= 2;
        } while (plan.parts <= max_parts && static_cast<double>(plan.parts * slab) < depth);
      }
    }
  }
}

}  // namespace

Route TilePlan::route_of(const TileOperand& operand, size_t side, const Gpu& gpu) const {
  constexpr int64_t kMinAsyncCopyBytes = 4;  // The smallest size that `cp.async` takes.
  const int64_t bytes = operand.value->dtype.bytes();
  Route route;
  // Only 16-bit matrices can be transposed as they are loaded.
  route.lies_along_depth = instruction && (operand.is_along_depth || bytes != 2);
  route.padding = instruction ? 0 : std::max<int64_t>(gpu::kVectorBytes / bytes, 4);
  const bool may_copy = gpu.copies_asynchronously() && operand.copied;
  const bool transposes = route.lies_along_depth != operand.is_along_depth;
  const int64_t widest = std::min(operand.run, operand.is_along_depth ? slab : tile(side));
  route.is_asynchronous = may_copy && (transposes ? 1 : widest) * bytes >= kMinAsyncCopyBytes;
  route.run = route.is_asynchronous && transposes ? 1 : widest;
  return route;
}

std::optional<PlannedProduct> plan_tiles(const MatrixProduct& product, const Gpu& gpu) {
  std::vector<TilePlan> plans;
  add_plans(product, nullptr, gpu, plans);
  for (const MatrixInstruction* instruction : matrix_instructions(gpu)) {
    if (const auto narrow = product.narrowed_for(*instruction))
      add_plans(*narrow, instruction, gpu, plans);
  }
  if (plans.empty()) return std::nullopt;
  const TilePlan& best = *std::ranges::min_element(plans, {}, &TilePlan::cycles);
  return PlannedProduct{
      best.instruction ? product.narrowed_for(*best.instruction).value_or(product) : product, best};
}

std::string explain(const PlannedProduct& planned) {
  const auto& [product, plan] = planned;
  return concat(product.stage.name, " is a contraction, in tiles of ", plan.tile(kRows), " x ",
                plan.tile(kColumns), " with ", plan.stages, " slabs of ", plan.slab,
                " steps in shared memory, and ", plan.team_tile[kRows], " x ",
                plan.team_tile[kColumns], " for each ", plan.team_threads(), " threads",
                plan.instruction ? concat(", by ", plan.instruction->name) : "",
                plan.parts > 1 ? concat(", in ", plan.parts, " parts of the depth") : "",
                product.consumer ? ", with its epilogue." : ".");
}

}  // namespace tenloom::autoschedule
