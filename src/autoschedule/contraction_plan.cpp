#include <algorithm>
#include <array>
#include <limits>

#include "arith/simplify.h"
#include "autoschedule/contraction.h"
#include "autoschedule/panels.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/dots.h"
#include "ir/traverse.h"
#include "ir/work.h"
#include "runtime/thread_pool.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

using schedule::Nest;

namespace {

void collect_operands(const Expr& e, const VarRef& column_loop, const VarRef& row_loop,
                      Operands& found) {
  const bool in_columns = uses(e, column_loop);
  const bool in_rows = uses(e, row_loop);
  if (in_columns != in_rows && !e->dtype.is_index()) {
    Exprs& side = in_columns ? found.columns : found.rows;
    const bool is_new =
        std::ranges::none_of(side, [&](const Expr& known) { return same(known, e); });
    if (is_new && contains<Load>(e)) side.push_back(e);
  } else if (const Call* choice = as_call(e, Intrinsic::kIfThenElse)) {
    collect_operands(choice->args[0], column_loop, row_loop, found);
  } else if (in_columns && !e.as<Load>() && !e.as<Let>()) {
    for_each_child(*e, [&](const Node& child) {
      collect_operands(static_cast<const ExprNode*>(&child), column_loop, row_loop, found);
    });
  }
}

// Packing waits for memory, while an operand that is read in place arrives during arithmetic.
constexpr double kFetchCycles = 4;

double real(int64_t value) { return static_cast<double>(value); }

/// The panels of a task, from `most` down to half that, with which the last thread ends soonest.
int64_t evenly_shared(int64_t panels, int64_t most, int64_t threads) {
  constexpr double kFetchingRows = 0.15;  // For each task, as a share of a panel's time.
  const auto time = [&](int64_t each) {
    const int64_t whole_tasks = panels / each;
    const int64_t longest =
        ceil_div(whole_tasks, threads) * each + (whole_tasks % threads == 0 ? panels % each : 0);
    return real(longest) * (1 + kFetchingRows / real(each));
  };
  int64_t best = most;
  for (int64_t each = most - 1; 2 * each >= most; --each) {
    if (time(each) < time(best)) best = each;
  }
  return best;
}

/// Plans the nest for one choice of column and row loops, and says what that would cost.
class Candidate {
 public:
  Candidate(const Nest& nest, const Machine& machine, const Loop& columns, const Loop& rows)
      : nest_(nest),
        machine_(machine),
        step_(*nest.body.as<Combine>()),
        columns_(columns),
        rows_(rows),
        operands_(operands_of(nest, columns.var, rows.var)),
        depth_loops_(nontrivial(nest.reduction_loops())) {}

  bool is_contraction() const {
    return !depth_loops_.empty() && !operands_.columns.empty() && !operands_.rows.empty();
  }

  /// Returns the estimated cycles.
  double plan(ContractionPlan& plan) {
    plan.column_loop = columns_.var;
    plan.row_loop = rows_.var;
    plan.lanes = lanes_for(columns_.extent, machine_.lanes(widest_element(nest_.body)));
    sort_outer_loops(plan);
    if (merger_of(step_.reducer)) plan.depth_block = cut_depth();
    choose_packing(plan);
    const double tile_cycles = choose_tile(plan);
    // With one panel, each copy of a row would be read only once.
    if (is_constant(columns_.extent) && column_vectors(plan) <= plan.vectors)
      plan.pack_rows = transformed(operands_.rows, [](const Expr& e) { return !is_load(e); });
    plan.streams_panels = streams_panels(plan);
    share_out(plan, index_constant(machine_.threads));
    plan.turns_rows_first = plan.rows_are_transposed && packs_rows_often(plan);
    plan.prefetches_rows =
        plan.rows_are_transposed && !plan.turns_rows_first &&
        row_count() * depth() * real(widest_element(nest_.body)) > real(machine_.l2_bytes);
    plan.unrolled_steps = unrolled_steps(plan);
    const double outputs = estimate_of(product(extents_of(nest_.spatial_loops())));
    plan.lies_across = !write_in(nest_.body, nest_).has_stride(columns_.var, 1);
    plan.prefetches =
        !plan.lies_across && outputs * real(widest_element(nest_.body)) > real(machine_.l2_bytes);
    plan.column_packing_cycles = estimate_of(batches_) * column_packing_cycles(plan);
    return plan.column_packing_cycles +
           estimate_of(batches_) * (tile_cycles + row_packing_cycles(plan) + writing_cycles(plan));
  }

  /// For the plan that has won: shares it among as many threads as there are at the call.
  void share_out_at_call(ContractionPlan& plan) const {
    constexpr auto kCounts = std::to_array<int64_t>(
        {kMaxThreads, 192, 128, 96, 64, 48, 32, 24, 16, 12, 8, 6, 4, 3, 2, 1});
    const Expr threads = max(min(thread_count(), kMaxThreads), 1);
    if (!std::ranges::all_of(extents_of(nest_.loops), is_constant)) return share_out(plan, threads);
    // With known extents the shares are worked out now, and the call looks them up.
    share_out(plan, index_constant(kCounts[0]));
    ContractionPlan fewer = plan;
    for (const int64_t count : std::span(kCounts).subspan(1)) {
      const ContractionPlan more = fewer;
      share_out(fewer, index_constant(count));
      for (const auto share :
           {&ContractionPlan::panels_per_task, &ContractionPlan::row_tiles_per_task}) {
        if (!same(fewer.*share, more.*share))
          plan.*share = select(le(thread_count(), count), fewer.*share, plan.*share);
      }
    }
  }

 private:
  static double estimate_of(const Expr& extent) { return real(estimate(extent)); }
  /// Null unless the columns have been packed already.
  BufferRef panels() const {
    const Load* read = panels_in(nest_.body);
    return read ? read->buffer : nullptr;
  }

  double depth() const { return estimate_of(product(extents_of(depth_loops_))); }
  double row_count() const { return estimate_of(rows_.extent) * estimate_of(outer_rows_); }
  int64_t column_vectors(const ContractionPlan& plan) const {
    return ceil_div(estimate(columns_.extent), plan.lanes);
  }

  bool has_tail(const ContractionPlan& plan) const {
    return !arith::can_prove(eq(columns_.extent % plan.lanes, 0));
  }

  void sort_outer_loops(ContractionPlan& plan) {
    for (const Loop& loop : nest_.spatial_loops()) {
      if (loop.var == columns_.var || loop.var == rows_.var) continue;
      // Among the rows, a loop of one iteration would leave a remainder in their subscripts.
      const bool is_batch =
          is_int(loop.extent, 1) ||
          std::ranges::any_of(operands_.columns, [&](const Expr& e) { return uses(e, loop.var); });
      (is_batch ? plan.batch_loops : plan.outer_row_loops).push_back(loop.var);
      Expr& count = is_batch ? batches_ : outer_rows_;
      count = count * loop.extent;
    }
  }

  Cut cut_depth() const {
    // A little more than one block is not worth a second pass over the output.
    if (!cut_reduction(nest_.reduction_loops(), machine_.depth_block * 3 / 2).loop) return {};
    return cut_reduction(nest_.reduction_loops(), machine_.depth_block);
  }

  bool is_plain(const Expr& operand, const VarRef& dense_loop) const {
    return is_load(operand) && reads_in(operand, nest_)[0].has_stride(dense_loop, 1);
  }

  /// Whether all of it stays in the first-level cache, where packing would gain nothing.
  bool is_small(const Expr& operand) const {
    const BufferRef source = buffers_read(operand)[0];
    return std::ranges::all_of(source->shape, is_constant) &&
           machine_.cycles_to_read(1, bytes_of(source)) == 0;
  }

  static double decoding_operations(const Expr& operand) {
    double loads = 0;
    for_each<Load>(operand, [&](const Load&) { ++loads; });
    return real(operation_cycles(operand)) - 1 - loads;
  }

  void choose_packing(ContractionPlan& plan) const {
    constexpr double kRowsWorthPacking = 16;
    constexpr double kFreeDecoding =
        2;  // A shift and a mask find units that multiplying leaves idle.
    for (const Expr& operand : operands_.columns) {
      const bool can_stay = is_plain(operand, columns_.var) &&
                            (machine_.masks_loads_of(operand->dtype) || !has_tail(plan));
      plan.pack_columns.push_back(
          panels_in(operand)
              ? decoding_operations(operand) > kFreeDecoding && row_count() > kRowsWorthPacking
              : !can_stay || (row_count() > kRowsWorthPacking && !slides(operand, nest_) &&
                              !is_small(operand)));
    }
    // In place, each row of each buffer takes an address, and those would not fit the registers.
    // Copies lie at fixed distances from each other.
    constexpr size_t kMostSources = 2;
    Buffers sources;
    for (const Expr& operand : operands_.rows) {
      for (const BufferRef& source : buffers_read(operand)) {
        if (!has(sources, source)) sources.push_back(source);
      }
    }
    const bool has_many_sources = sources.size() > kMostSources;
    for (const Expr& operand : operands_.rows) {
      const bool is_transposed =
          !slides(operand, nest_) && reads_in(operand, nest_)[0].has_stride(rows_.var, 1) &&
          std::ranges::any_of(depth_loops_, [&](auto& l) { return uses(operand, l.var); });
      plan.rows_are_transposed |= is_transposed;
      plan.pack_rows.push_back(!is_load(operand) || is_transposed || has_many_sources);
    }
  }

  /// A call with many rows loses nothing by a plan that streams its panels, and one with few gains.
  bool may_have_few_rows() const { return !is_constant(rows_.extent * outer_rows_); }

  /// A few tiles keep memory busy as it is, and many make the first one's wait a small part.
  bool streams_panels(const ContractionPlan& plan) const {
    constexpr double kFewestTiles = 3;
    constexpr double kMostTiles = 64;
    const double tiles = row_count() / plan.rows;
    return panels() && !has(plan.pack_columns, true) && kFewestTiles <= tiles &&
           (tiles <= kMostTiles || may_have_few_rows());
  }

  int unrolled_steps(const ContractionPlan& plan) const {
    constexpr int kSteps = 4;          // It gains a tenth on ResNets on Zen 3, and 8 gains no more.
    constexpr double kShortStep = 12;  // In vector operations.
    constexpr double kDeep = 64;
    const bool is_short = plan.rows * plan.vectors * operations_per_step() <= kShortStep;
    return is_short && depth() >= kDeep && !plan.prefetches_rows ? kSteps : 1;
  }

  /// Whether the rows can be read again for each panel, from the second-level cache.
  bool rows_stay_cached(const ContractionPlan& plan) const {
    if (has(plan.pack_rows, true)) return false;
    if (may_have_few_rows()) return true;
    double bytes = 0;
    for (const Expr& operand : operands_.rows) {
      const Buffer& buffer = *buffers_read(operand)[0];
      bytes += std::min(estimate_of(product(buffer.shape)), row_count() * depth()) *
               real(buffer.dtype.bytes());
    }
    return bytes <= real(machine_.l2_bytes) / 2;
  }

  bool packs_rows_often(const ContractionPlan& plan) const {
    constexpr int64_t kOften = 3;
    constexpr double kMostScratch = 64;  // Times the second-level cache.
    const double bytes =
        estimate_of(batches_) * row_count() * depth() * real(widest_element(nest_.body));
    return nest_.guards.empty() && bytes <= kMostScratch * real(machine_.l2_bytes) &&
           column_vectors(plan) >= kOften * plan.vectors * estimate(plan.panels_per_task);
  }

  /// The vector operations of one step for one accumulator.
  double operations_per_step() const {
    Exprs values = step_.values;
    for (Expr& value : values) value = without_operands(value);
    const bool adds = simple_operator(*step_.reducer) == BinaryOp::kAdd;
    const bool fuses =
        as_call(values[0], Intrinsic::kDot) ||
        (machine_.has_fma && as_binary(values[0], BinaryOp::kMul) && values[0]->dtype.is_float());
    double total = adds && fuses ? -1 : 0;
    for (const Expr& value : values) {
      total += real(operation_cycles(value, 1));
      for_each<Call>(value, [&](const Call& e) {
        const auto* row = e.op == Intrinsic::kDot ? instruction_for(e, machine_.target) : nullptr;
        if (row) total += row->operations() - 1;
      });
    }
    return total;
  }

  Expr without_operands(const Expr& e) const {
    const auto is_same = [&](const Expr& operand) { return same(operand, e); };
    if (std::ranges::any_of(joined({operands_.columns, operands_.rows}), is_same))
      return make_var("operand", e->dtype);
    return downcast<ExprNode>(map_children(e, [this](const NodeRef& child) -> NodeRef {
      return child.as<ExprNode>() ? without_operands(downcast<ExprNode>(child)) : child;
    }));
  }

  double choose_tile(ContractionPlan& plan) const {
    // Breaks ties in favour of fewer loads, which also means less traffic from the caches.
    constexpr double kLoadPenalty = 0.07;
    constexpr double kUnevenPanels = 1.02;  // They share out badly, and need a second kernel.
    constexpr double kFarWindows = 1.1;
    constexpr double kScatteredRows = 4;  // As measured on 1x1 convolutions with channels first.
    constexpr int64_t kMostHeldColumns = 8;
    constexpr double kPanelLoad = 1.25;  // Cycles for a vector of the panel, at the least.
    constexpr double kSharedBus = 1.15;  // With the rows and the output, which come the same way.
    // A tile that only just covers the latency of its sums loses each cycle that a load is late.
    constexpr double kSlack = 1.1;
    const double operations = operations_per_step();
    double vector_loads = 0;
    for (size_t i = 0; i < operands_.columns.size(); ++i) {
      // A window's vectors straddle cache lines.
      const bool straddles = !plan.pack_columns[i] && slides(operands_.columns[i], nest_);
      vector_loads += 1 + (straddles ? real(machine_.vector_bytes) / Machine::kLineBytes : 0);
    }
    const auto step_cycles = [&](int64_t rows, int64_t vectors) {
      const double loads = real(rows * std::ssize(operands_.rows)) + real(vectors) * vector_loads;
      const double bytes = real(vectors * machine_.vector_bytes);
      const double panel = std::min(bytes * depth(), real(machine_.l2_bytes));
      return std::max({real(rows * vectors) * operations / machine_.arithmetic_units,
                       loads / machine_.load_rate, real(vectors) * kPanelLoad,
                       machine_.cycles_to_read(bytes, panel) * kSharedBus,
                       real(machine_.arithmetic_latency) * kSlack}) +
             kLoadPenalty * (loads + real(vectors));
    };
    const int64_t total_vectors = column_vectors(plan);
    // For broadcasts, several of which LLVM may load ahead, and for intermediate values or a mask.
    const bool holds_a_mask = has_tail(plan) && has(plan.pack_columns, false) && !panels();
    const int spare =
        std::max(operations > 1 || holds_a_mask ? 3 : 2, machine_.vector_registers / 8);
    // In a long step, such as a block of dots, broadcasts come one by one, and so can its scales.
    const int64_t held_columns = std::min(std::ssize(operands_.columns), kMostHeldColumns);
    double best = std::numeric_limits<double>::infinity();
    for (int vectors = 1; vectors <= std::min<int64_t>(machine_.tile_vectors, total_vectors);
         ++vectors) {
      if (panels() && !is_int(panels()->shape.back(), int64_t{vectors} * plan.lanes)) continue;
      for (int rows = 1; rows <= std::min<int64_t>(machine_.tile_rows, estimate(rows_.extent));
           ++rows) {
        const int64_t registers = (rows * std::ssize(step_.values) + held_columns) * vectors +
                                  (vectors > 1 && operands_.rows.size() > 1 ? 1 : 0);
        if (registers + spare > machine_.vector_registers && rows * vectors > 1) continue;
        const int64_t last = total_vectors % vectors;
        const double across = real(total_vectors / vectors) * step_cycles(rows, vectors) +
                              (last > 0 ? step_cycles(rows, last) : 0);
        // A size that is not known will not divide.
        const double down = is_constant(rows_.extent) ? real(ceil_div(estimate(rows_.extent), rows))
                                                      : estimate_of(rows_.extent) / rows + 0.5;
        const double cost = across * down * (last > 0 ? kUnevenPanels : 1);
        if (cost >= best) continue;
        best = cost;
        plan.vectors = vectors;
        plan.rows = rows;
        plan.has_spare_registers = registers + rows + spare <= machine_.vector_registers;
      }
    }
    return best * estimate_of(outer_rows_) * depth() *
           (has_scattered_rows(plan) ? kScatteredRows
            : has_far_windows()      ? kFarWindows
                                     : 1);
  }

  /// Whether the rows are read in place, with a new cache line for each row at each step.
  bool has_scattered_rows(const ContractionPlan& plan) const {
    for (size_t i = 0; i < operands_.rows.size(); ++i) {
      const Expr& operand = operands_.rows[i];
      if (plan.pack_rows[i] || is_small(operand)) continue;
      const Access read = reads_in(operand, nest_)[0];
      const auto is_far = [&](const Loop& loop) {
        const auto step = read.stride(loop.var);
        return step &&
               std::abs(estimate(step->to_expr())) * operand->dtype.bytes() >= Machine::kLineBytes;
      };
      if (is_far(rows_) && std::ranges::all_of(depth_loops_, is_far)) return true;
    }
    return false;
  }

  /// Whether each row of a tile reads a window in cache lines of its own.
  bool has_far_windows() const {
    return std::ranges::any_of(operands_.rows, [&](const Expr& operand) {
      const auto step = reads_in(operand, nest_)[0].stride(rows_.var);
      return slides(operand, nest_) &&
             (!step || std::abs(step->as_constant().value_or(INT32_MAX)) > kMaxShuffledStride);
    });
  }

  /// To read or write one vector, which shuffles can make from runs along any of `others`.
  double moving_cycles(const Access& access, const Loops& others,
                       const ContractionPlan& plan) const {
    constexpr double kShuffledCycles = 8;
    if (access.is_dense_along(columns_.var)) return 2;
    const bool has_runs = std::ranges::any_of(
        others, [&](const Loop& loop) { return access.has_stride(loop.var, 1); });
    return has_runs ? kShuffledCycles : 2 * plan.lanes;
  }

  double column_packing_cycles(const ContractionPlan& plan) const {
    double total = 0;
    for (size_t i = 0; i < operands_.columns.size(); ++i) {
      if (!plan.pack_columns[i]) continue;
      const Access read = reads_in(operands_.columns[i], nest_)[0];
      total += depth() * real(column_vectors(plan)) *
               (moving_cycles(read, depth_loops_, plan) + kFetchCycles);
    }
    return total;
  }

  double row_packing_cycles(const ContractionPlan& plan) const {
    // Transposed, each step of a tile's rows is in another cache line.
    // Otherwise each vector is loaded and stored, and a tile of few columns has short vectors.
    const double step =
        plan.rows_are_transposed ? 1 + kFetchCycles : std::max(2.0 * plan.rows / plan.lanes, 1.0);
    const double steps = real(std::ranges::count(plan.pack_rows, true)) * step;
    return std::max(steps, plan.rows_are_transposed ? kFetchCycles : 0) * depth() * row_count() /
           plan.rows;
  }

  double writing_cycles(const ContractionPlan& plan) const {
    const Access write = write_in(nest_.body, nest_);
    const double passes = plan.depth_block.loop ? depth() / real(machine_.depth_block) : 1;
    // Across the output, a tile writes only a short run of each line.
    const double waste = write.is_dense_along(columns_.var) ? 1 : 2;
    return passes * row_count() * real(column_vectors(plan)) * moving_cycles(write, {rows_}, plan) *
           waste;
  }

  /// Threads share the columns where they can, since then none packs what another has packed.
  void share_out(ContractionPlan& plan, const Expr& thread_count) const {
    constexpr int64_t kTasksToEvenOut = 4;
    constexpr int64_t kShallow = 32;
    constexpr int64_t kWritingSteps = 4;
    constexpr int64_t kStepsPerTask = 900;
    constexpr int64_t kStepsPerStream = 256;  // 1,024 was no faster in benchmarks/models.py.
    const Expr threads = max(thread_count * machine_.shares_per_100_threads / 100, 1);
    const int64_t width = int64_t{plan.vectors} * plan.lanes;
    const Expr panels = max(ceil_div(columns_.extent, width), 1);
    const Expr evened = ceil_div(ceil_div(columns_.extent, plan.lanes), panels);
    plan.vectors_per_panel =
        is_constant(panels) ? index_constant(plan.vectors) : max(min(evened, plan.vectors), 1);
    const Expr row_tiles = max(ceil_div(rows_.extent, plan.rows) * outer_rows_, 1);
    const Expr batches = max(batches_, 1);

    const Expr steps_in_all = max(product(extents_of(depth_loops_)), 1);
    const Expr block_depth =
        plan.depth_block.loop ? min(steps_in_all, machine_.depth_block) : steps_in_all;
    const int64_t step_bytes =
        int64_t{plan.vectors} * machine_.vector_bytes * std::ssize(operands_.columns);
    // Nothing asks ahead for a thread's first panels, so those are best few.
    const Expr cached_panels = plan.streams_panels && rows_stay_cached(plan)
                                   ? max(kStepsPerStream / block_depth, 1)
                                   : max(machine_.l2_bytes * 2 / 5 / step_bytes / block_depth, 1);
    const Expr is_uneven =
        lt(threads, batches) & lt(batches, kTasksToEvenOut * threads) & ne(batches % threads, 0);
    const Expr wanted = is_int(is_uneven, 1) ? index_constant(2) : ceil_div(threads, batches);
    const Expr fewest_blocks = ceil_div(panels, cached_panels);
    // A few panels that do not divide evenly stay together, and the rows are shared instead.
    // So are those of a shallow product, which packs little and writes best in whole rows.
    const Expr is_deep = lt(kShallow, steps_in_all) | lt(row_tiles, threads * steps_in_all);
    // With packed panels and more rows than columns, each thread keeps its rows from one layer to
    // the next.
    const Expr keeps_rows =
        this->panels() ? lt(columns_.extent, row_tiles * plan.rows) : bool_constant(false);
    const Expr divides =
        is_deep & logical_not(keeps_rows) &
        (eq(columns_.extent % (width * wanted), 0) | le(kTasksToEvenOut * wanted, panels));
    const Expr blocks = select(divides, ceil_div(fewest_blocks, wanted) * wanted, fewest_blocks);
    plan.panels_per_task = arith::simplify(max(ceil_div(panels, max(blocks, 1)), 1));
    if (is_constant(plan.panels_per_task) && is_constant(panels) && is_constant(wanted) &&
        is_int(divides, 1)) {
      plan.panels_per_task = index_constant(
          evenly_shared(estimate(panels), estimate(plan.panels_per_task), estimate(wanted)));
    }

    const Expr steps =
        row_tiles * min(panels, cached_panels) * min(steps_in_all + kWritingSteps, kStepsPerTask);
    const Expr is_enough = divides | le(kTasksToEvenOut * wanted, fewest_blocks);
    const Expr chunks = select(is_enough, 1, min(wanted, steps / kStepsPerTask));
    plan.row_tiles_per_task = arith::simplify(max(ceil_div(row_tiles, max(chunks, 1)), 1));
  }

  const Nest& nest_;
  const Machine& machine_;
  const Combine& step_;
  Loop columns_;
  Loop rows_;
  Operands operands_;
  Loops depth_loops_;
  Expr batches_ = index_constant(1);
  Expr outer_rows_ = index_constant(1);
};

}  // namespace

Operands operands_of(const Nest& nest, const VarRef& column_loop, const VarRef& row_loop) {
  Operands found;
  for (const Expr& value : nest.body.as<Combine>()->values) {
    collect_operands(value, column_loop, row_loop, found);
  }
  return found;
}

std::optional<ContractionPlan> plan_contraction(const Nest& nest, const Machine& machine,
                                                VarRef column_loop) {
  if (!nest.body.as<Combine>() || !nest.is_rectangular()) return std::nullopt;
  constexpr double kWorthThreads = 12000;  // In cycles: two of the pool's smallest chunks.
  std::optional<ContractionPlan> best;
  std::optional<Candidate> winner;
  double least = std::numeric_limits<double>::infinity();
  const Loops spatial = nontrivial(nest.spatial_loops());
  if (const VarRef packed = column_of_panels(nest)) column_loop = packed;
  for (auto columns = spatial.rbegin(); columns != spatial.rend(); ++columns) {
    if (column_loop && columns->var != column_loop) continue;
    for (auto rows = spatial.rbegin(); rows != spatial.rend(); ++rows) {
      Candidate candidate(nest, machine, *columns, *rows);
      if (rows == columns || !candidate.is_contraction()) continue;
      ContractionPlan plan;
      if (const double cost = candidate.plan(plan); cost < least) {
        least = plan.cycles = cost;
        best = std::move(plan);
        winner.emplace(std::move(candidate));
      }
    }
  }
  const bool is_small =
      least < kWorthThreads && std::ranges::all_of(extents_of(nest.loops), is_constant);
  if (winner && best && !machine.has_one_core && !is_small) winner->share_out_at_call(*best);
  return best;
}

}  // namespace tenloom::autoschedule
