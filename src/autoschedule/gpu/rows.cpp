// Chains of reductions and maps, such as softmax and the norms, with a block for each row.
#include <algorithm>
#include <bit>

#include "arith/accesses.h"
#include "arith/simplify.h"
#include "autoschedule/gpu/gpu.h"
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

}  // namespace

std::optional<Chain> find_chain(const Run& run, size_t first, const std::vector<bool>& is_free) {
  constexpr size_t kMaxStages = 16;
  constexpr double kShortestRow = 16;
  // A longer row needs more than one block, unless there are rows enough for all.
  constexpr double kLongestRow = 1 << 15;
  constexpr double kManyRows = 128;
  std::optional<Chain> best;
  for (size_t depth = run.stages[first].spatial_loops().size(); depth > 0; --depth) {
    const Loops rows = leading(run.stages[first], depth);
    Buffers results;
    bool reduces_rows = false;
    for (size_t i = first; i < run.stages.size() && i < first + kMaxStages && is_free[i]; ++i) {
      const Nest& stage = run.stages[i];
      const auto is_result = [&](const BufferRef& buffer) { return has(results, buffer); };
      const bool follows = std::ranges::any_of(buffers_read(stage.body), is_result);
      results = joined({results, buffers_written(stage.body)});
      if (!keeps_to_its_row(stage, rows, results) ||
          (work_of_row(stage, depth) > kLongestRow && volume(extents_of(rows)) < kManyRows))
        break;
      const bool has_one_output = volume(extents_of(within_row(stage, depth))) == 1;
      if (!stage.reduction.empty() && !(has_one_output && is_order_free(stage))) break;
      reduces_rows |= !stage.reduction.empty() && work_of_row(stage, depth) >= kShortestRow;
      if (follows && reduces_rows && (!best || i + 1 > best->end))
        best = Chain{first, i + 1, depth};
    }
  }
  return best;
}

Stmt gpu_rows(const Run& run, const Users& users, const Chain& chain, const Gpu& gpu,
              Notes* notes) {
  constexpr int64_t kElementsForEach = 4;
  constexpr int64_t kFewSteps = 8;
  const std::span stages(&run.stages[chain.first], chain.end - chain.first);
  double length = 1;
  for (const Nest& stage : stages)
    length = std::max(length, std::min(work_of_row(stage, chain.depth), 1e9));
  const Expr size = index_constant(std::min(
      std::max<int64_t>(std::bit_floor(static_cast<uint32_t>(length / kElementsForEach)), 32),
      block_size(gpu)));
  if (notes)
    notes->push_back(concat(join(stages, [](const Nest& stage) { return stage.name; }),
                            " run a row in each block of ", size, " threads."));

  const Loop blocks = thread_loop("blockIdx.x", Runs(leading(stages[0], chain.depth), 1).count());
  Buffers temporaries;
  Stmts code;
  for (const Nest& stage : stages) {
    const Loop threads = thread_loop("threadIdx.x", size);
    Loops rest = within_row(stage, chain.depth);
    Substitution row;
    Runs(leading(stage, chain.depth), 1).add_point(row, blocks.var, index_constant(0));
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
    for (const BufferRef& result : buffers_written(stage.body)) {
      if (!has(run.shared, result) &&
          std::ranges::all_of(users.readers(result),
                              [&](size_t reader) { return reader < chain.end; }))
        temporaries.push_back(result);
    }
  }
  return wrap({blocks}, allocate(temporaries, sequence(code)));
}

}  // namespace tenloom::autoschedule
