#include "autoschedule/gpu/rows.h"

#include <algorithm>
#include <cmath>

#include "arith/hull.h"
#include "autoschedule/gpu/costs.h"
#include "autoschedule/gpu/threads.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "graph/constants.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;
using schedule::Schedule;

namespace {

Loops leading_loops(const Nest& stage, size_t depth) {
  Loops loops = stage.spatial_loops();
  loops.resize(std::min(depth, loops.size()));
  return loops;
}

/// Whether the stage's leading loops match `rows`, and it accesses `results` only in the current
/// row.
bool stays_in_row(const Nest& stage, const Loops& rows, const Buffers& results) {
  const Loops own = leading_loops(stage, rows.size());
  if (!same(extents_of(own), extents_of(rows))) return false;
  return std::ranges::all_of(
      arith::accesses_in(sequence({stage.init, stage.body})), [&](const arith::Access& access) {
        if (!has(results, access.buffer)) return true;
        const auto is_own = [](const Loop& loop, const Expr& index) {
          return index == loop.var || (is_int(loop.extent, 1) && is_int(index, 0));
        };
        return access.indices.size() >= own.size() &&
               std::equal(own.begin(), own.end(), access.indices.begin(), is_own);
      });
}

/// Whether the stage is a map, or a reduction with one output in each of `rows`.
bool works_by_rows(const Nest& stage, const Loops& rows) {
  if (!is_schedulable(stage) || !stays_in_row(stage, rows, buffers_written(stage.body)))
    return false;
  const bool has_one_output = nontrivial(stage.spatial_loops()).size() == nontrivial(rows).size();
  return stage.reduction.empty() || (has_one_output && is_order_free(stage));
}

/// Adds to `group` the producers that work on the same rows. Returns whether it then has several
/// stages, one of which is a reduction.
bool grow_along(Group& group, const Loops& rows) {
  if (!works_by_rows(group.last(), rows)) return false;
  group.grow([&](size_t position) {
    const Nest& producer = group.run().stages[position];
    return works_by_rows(producer, rows) && std::ranges::all_of(group.stages(), [&](const Nest& s) {
             return stays_in_row(s, rows, buffers_written(producer.body));
           });
  });
  return group.members().size() > 1 && std::ranges::any_of(group.stages(), [](const Nest& stage) {
           return !stage.reduction.empty();
         });
}

/// The subscripts of the current row of the loops `rows`.
Exprs row_of(const Loops& rows) {
  return transformed(point_of(rows), [&](const Expr& index) {
    return substitute(index, unit_loops_at_zero(rows));
  });
}

/// The stage without its leading loops, so that it computes only the current row of `rows`.
Nest within_row(Nest stage, const Loops& rows) {
  Substitution row;
  const Loops own = leading_loops(stage, rows.size());
  for (size_t d = 0; d < rows.size(); ++d) row[own[d].var] = row_of(rows)[d];
  std::erase_if(stage.loops, [&](const Loop& loop) { return row.contains(loop.var); });
  for (Stmt* code : {&stage.init, &stage.body}) *code = substitute(*code, row);
  return with_a_spatial_loop(with_merged_loops(stage));
}

/// The loops of a stage within a row that its threads share.
Loops shared_loops(const Nest& stage) {
  return stage.reduction.empty() ? stage.loops : contiguous_last(stage.reduction_loops(), stage);
}

/// The length of a thread's run: a whole vector, or one element if vectors would leave threads
/// idle.
int64_t width_for(const Nest& stage, int64_t threads) {
  const Loops loops = shared_loops(stage);
  const int64_t width = vector_width(loops, stage.body);
  return count_runs(loops, width) >= static_cast<double>(threads) ? width : 1;
}

/// The size of the largest buffer that the chain reads from memory.
double largest_input_bytes(const Group& chain) {
  double bytes = 0;
  for (const Nest& stage : chain.stages()) {
    for (const BufferRef& buffer : buffers_read(stage.body)) {
      if (!has(chain.temporaries(), buffer)) bytes = std::max(bytes, bytes_of(buffer));
    }
  }
  return bytes;
}

void offer_blocks(const Group& chain, size_t depth, double cycles_apart, const Gpu& gpu,
                  std::vector<GpuRowsPlan>& plans) {
  // Smaller blocks could not fill a multiprocessor, since its resident blocks are limited.
  constexpr int64_t kMinBlockThreads = 128;
  // An H100's first-level cache. On that GPU a norm whose resident rows take more is twice as slow.
  constexpr double kCachedBytes = 256 << 10;
  const Loops rows = leading_loops(chain.last(), depth);
  const double row_count = count_runs(rows, 1);
  const std::vector<Nest> stages =
      transformed(chain.stages(), [&](const Nest& stage) { return within_row(stage, rows); });
  const std::vector<AccessCosts> costs = transformed(stages, [&](const Nest& stage) {
    return AccessCosts(stage, innermost(shared_loops(stage)), innermost(rows));
  });
  const auto is_temporary = [&](const BufferRef& x) { return has(chain.temporaries(), x); };
  double bytes_per_row = 0;
  for (const BufferRef& buffer : chain.temporaries()) bytes_per_row += bytes_of(buffer) / row_count;
  const double traffic_on_chip = traffic_of(chain.stages(), chain.temporaries());
  // What the stages read a second time, as a norm does its input.
  double reread_bytes = -traffic_on_chip;
  for (const Nest& stage : chain.stages()) reread_bytes += traffic_of({stage}, chain.temporaries());
  const double largest_row = largest_input_bytes(chain) / row_count;

  for (const int64_t threads : powers_of_two_up_to(gpu.max_threads)) {
    const int64_t max_rows =
        std::max<int64_t>(std::min(kMinBlockThreads, block_size(gpu)) / threads, 1);
    const int64_t rows_per_block =
        lanes_for(max(product(extents_of(rows)), 1), static_cast<int>(max_rows));
    const double kept_bytes = bytes_per_row * static_cast<double>(rows_per_block);
    double exchanged_bytes = 0;
    for (const Nest& stage : stages) {
      if (!stage.reduction.empty())
        exchanged_bytes +=
            exchange_bytes(stage, threads, true, gpu) * static_cast<double>(rows_per_block);
    }
    // Temporaries can move to global memory, and the exchanges of reductions cannot.
    if (exchanged_bytes > static_cast<double>(gpu.shared_bytes) / 4) continue;
    const bool is_on_chip = kept_bytes <= static_cast<double>(gpu.shared_bytes) / 2;
    const double resident_rows = std::min(kMaxResidentThreads / static_cast<double>(threads),
                                          row_count / static_cast<double>(gpu.processors));
    const bool stays_in_cache = resident_rows * largest_row <= kCachedBytes;
    Launch launch{count_runs(rows, rows_per_block),
                  threads * rows_per_block,
                  {},
                  traffic_on_chip + (is_on_chip ? 0 : 2 * bytes_per_row * row_count) +
                      (stays_in_cache ? 0 : reread_bytes),
                  exchanged_bytes + (is_on_chip ? kept_bytes : 0)};
    const int64_t warp_x = std::min(threads, gpu.warp_size());
    for (size_t i = 0; i < stages.size(); ++i) {
      const int64_t width = width_for(stages[i], threads);
      ThreadWork run =
          costs[i].of_run(width, warp_x, std::min(rows_per_block, gpu.warp_size() / warp_x));
      // An epilogue of a reduction finds its one operand in a register.
      if (!innermost(stages[i].loops) &&
          std::ranges::all_of(buffers_read(stages[i].body), is_temporary))
        run.stall_cycles = 0;
      launch.work += run.repeated(count_runs(shared_loops(stages[i]), width * threads));
      launch.work.stall_cycles += kBarrierCycles;
      if (!stages[i].reduction.empty()) launch.work += exchange_work(threads, true, gpu);
    }
    plans.push_back({chain, depth, threads, rows_per_block, launch.cycles(gpu), cycles_apart});
  }
}

/// Schedules one row of a stage on `threads` threads along x.
Stmt share_among(const Nest& stage, int64_t threads) {
  Schedule s(stage.to_stmt());
  const int64_t width = width_for(stage, threads);
  if (!stage.reduction.empty()) {
    share_steps_among(s, stage.name, threads, width);
    return s.root();
  }
  const auto [step, thread] =
      s.split(fuse_into_runs(s, stage.loops, width), index_constant(threads));
  s.reorder({thread, step});
  s.bind(thread, "threadIdx.x");
  if (as_int(s.extent(step)).value_or(INT64_MAX) <= kMaxUnrolledRuns)
    s.set_mode(step, LoopKind::kUnrolled);
  return s.root();
}

}  // namespace

std::optional<GpuRowsPlan> plan_gpu_rows(const Group& last, CyclesApart cycles_apart,
                                         const Gpu& gpu) {
  std::vector<GpuRowsPlan> plans;
  for (size_t depth = last.last().spatial_loops().size(); depth > 0; --depth) {
    Group chain = last;
    if (grow_along(chain, leading_loops(last.last(), depth)))
      offer_blocks(chain, depth, cycles_apart(chain.members()), gpu, plans);
  }
  const auto best = std::ranges::max_element(plans, {}, &GpuRowsPlan::gain);
  return best != plans.end() && best->gain() > 0 ? std::optional(*best) : std::nullopt;
}

std::string explain(const GpuRowsPlan& plan) {
  return concat(join(plan.group.stages(), [](const Nest& stage) { return stage.name; }),
                " are one kernel, whose blocks have ", plan.threads, " threads for each of ",
                plan.rows, " rows. That is about ", std::llround(plan.cycles), " cycles, against ",
                std::llround(plan.cycles_apart), " apart.");
}

Stmt apply(const GpuRowsPlan& plan) {
  const Loops rows = leading_loops(plan.group.last(), plan.depth);
  Stmt code = sequence(transformed(plan.group.stages(), [&](const Nest& stage) {
    return share_among(within_row(stage, rows), plan.threads);
  }));
  // Each temporary shrinks to one row.
  const Buffers parts = transformed(plan.group.temporaries(), [&](const BufferRef& whole) {
    const BufferRef part = with(*whole, [&](Buffer& one_row) {
      std::fill_n(one_row.shape.begin(), plan.depth, index_constant(1));
    });
    Exprs origin = row_of(rows);
    origin.resize(whole->shape.size(), index_constant(0));
    code = arith::on_part(code, whole, part, origin);
    return part;
  });
  Schedule s(wrap(rows, allocate(parts, code)));
  bind_to_blocks(s, s.fuse(vars_of(rows)), plan.rows, "threadIdx.y");
  return s.root();
}

}  // namespace tenloom::autoschedule
