// Chains of reductions and maps, such as softmax and the norms, with a block for each row.
#include <algorithm>
#include <bit>

#include "arith/accesses.h"
#include "arith/simplify.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

Loops leading(const Nest& stage, size_t depth) {
  Loops loops = stage.spatial_loops();
  loops.resize(std::min(depth, loops.size()));
  return loops;
}

Loops within_row(const Nest& stage, size_t depth) {
  const Loops loops = stage.spatial_loops();
  return {loops.begin() + static_cast<ptrdiff_t>(depth), loops.end()};
}

double work_of_row(const Nest& stage, size_t depth) {
  return volume(extents_of(joined({within_row(stage, depth), stage.reduction_loops()})));
}

bool keeps_to_its_row(const Nest& stage, const Loops& rows, const Buffers& results) {
  const Loops own = leading(stage, rows.size());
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

/// Whether a block can do the stage's work for one of `rows`.
bool fits_a_block(const Nest& stage, const Loops& rows) {
  // A longer row needs more than one block, unless there are rows enough for all.
  constexpr double kLongestRow = 1 << 15;
  constexpr double kManyRows = 128;
  if (!is_usual(stage) || !keeps_to_its_row(stage, rows, buffers_written(stage.body)) ||
      (work_of_row(stage, rows.size()) > kLongestRow && volume(extents_of(rows)) < kManyRows))
    return false;
  const bool has_one_output = volume(extents_of(within_row(stage, rows.size()))) == 1;
  return stage.reduction.empty() || (has_one_output && is_order_free(stage));
}

/// Says whether the chain that `group` then is has long reductions to gain from.
bool grow_along(Group& group, const Loops& rows) {
  constexpr double kShortestRow = 16;
  if (!fits_a_block(group.last(), rows)) return false;
  group.grow([&](size_t position) {
    const Nest& producer = group.run().stages[position];
    return fits_a_block(producer, rows) && std::ranges::all_of(group.stages(), [&](const Nest& s) {
             return keeps_to_its_row(s, rows, buffers_written(producer.body));
           });
  });
  return std::ranges::any_of(group.stages(), [&](const Nest& stage) {
    return !stage.reduction.empty() && work_of_row(stage, rows.size()) >= kShortestRow;
  });
}

/// A row is a point of the first `depth` axes.
Stmt block_for_each_row(const Group& group, size_t depth, const Gpu& gpu, Notes* notes) {
  constexpr int64_t kElementsForEach = 16;
  constexpr int64_t kFewSteps = 8;
  const std::vector<Nest> stages = group.stages();
  double length = 1;
  for (const Nest& stage : stages)
    length = std::max(length, std::min(work_of_row(stage, depth), 1e9));
  const Expr size = index_constant(
      std::min(std::max<int64_t>(std::bit_floor(static_cast<uint32_t>(length / kElementsForEach)),
                                 gpu.warp_size()),
               static_cast<int64_t>(std::bit_floor<uint64_t>(gpu.max_threads))));
  if (notes)
    notes->push_back(concat(join(stages, [](const Nest& stage) { return stage.name; }),
                            " run a row in each block of ", size, " threads."));

  const Loop blocks = thread_loop("blockIdx.x", Runs(leading(stages[0], depth), 1).count());
  Stmts code;
  for (const Nest& stage : stages) {
    const Loop threads = thread_loop("threadIdx.x", size);
    Loops rest = within_row(stage, depth);
    Substitution row;
    Runs(leading(stage, depth), 1).add_point(row, blocks.var, index_constant(0));
    if (stage.reduction.empty()) {
      const Runs runs = Runs::of_vectors(rest, stage.body, estimate(size));
      const Expr count = arith::simplify(ceil_div(runs.count(), size));
      const Loop steps{
          make_var("step"), count,
          as_int(count).value_or(INT64_MAX) <= kFewSteps ? LoopKind::kUnrolled : LoopKind::kSerial};
      code.push_back(substitute(
          wrap({threads, steps}, runs.at(steps.var * size + threads.var, stage.body)), row));
    } else {
      code.push_back(
          substitute(wrap(rest, sequence({stage.init, shared_steps(stage, threads)})), row));
    }
  }
  return wrap({blocks}, allocate(group.temporaries(), sequence(code)));
}

}  // namespace

Stmt gpu_rows(Group& group, const Gpu& gpu, Notes* notes) {
  const Group alone = group;
  size_t best_depth = 0;
  for (size_t depth = alone.last().spatial_loops().size(); depth > 0; --depth) {
    Group chain = alone;
    if (grow_along(chain, leading(alone.last(), depth)) &&
        chain.members().size() > group.members().size())
      std::tie(group, best_depth) = std::pair(chain, depth);
  }
  return best_depth > 0 ? block_for_each_row(group, best_depth, gpu, notes) : nullptr;
}

}  // namespace tenloom::autoschedule
