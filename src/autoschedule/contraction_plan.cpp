// Plans a contraction: tries each pair of spatial loops as columns and rows, and each register
// tile, and keeps the one with the fewest estimated cycles. `contraction.h` shows the loops.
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

// The cycles that packing waits for each vector from memory. An operand that is read in place
// arrives during the arithmetic instead.
constexpr double kFetchCycles = 4;

double real(int64_t value) { return static_cast<double>(value); }

/// The number of panels for each task, between `most` and half of it, with which the last thread
/// finishes soonest.
int64_t balanced_task_size(int64_t panels, int64_t most, int64_t threads) {
  // A task's time to fetch its rows, as a share of one panel's time.
  constexpr double kFetchingRows = 0.15;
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
    plan.pack_columns = columns_to_pack(plan);
    plan.rows_are_transposed =
        std::ranges::any_of(operands_.rows, [this](const Expr& e) { return is_transposed(e); });
    // The tile is costed as if there were several panels, whose number follows from the tile.
    const double tile_cycles = choose_tile(plan) * row_access_penalty(rows_to_pack(false));
    const bool has_one_panel = is_constant(columns_.extent) && column_vectors(plan) <= plan.vectors;
    plan.pack_rows = rows_to_pack(has_one_panel);
    plan.streams_panels = streams_panels(plan);
    size_tasks(plan, index_constant(machine_.threads));
    plan.transposes_rows_first = plan.rows_are_transposed && packs_rows_often(plan);
    plan.prefetches_rows =
        plan.rows_are_transposed && !plan.transposes_rows_first &&
        row_count() * depth() * real(widest_element(nest_.body)) > real(machine_.l2_bytes);
    plan.unrolled_steps = unrolled_steps(plan);
    const double outputs = estimate_of(product(extents_of(nest_.spatial_loops())));
    plan.output_is_strided = !write_in(nest_.body, nest_).has_stride(columns_.var, 1);
    plan.prefetches_output = !plan.output_is_strided &&
                             outputs * real(widest_element(nest_.body)) > real(machine_.l2_bytes);
    plan.column_packing_cycles = estimate_of(batches_) * column_packing_cycles(plan);
    return plan.column_packing_cycles +
           estimate_of(batches_) * (tile_cycles + row_packing_cycles(plan) + writing_cycles(plan));
  }

  /// Divides the winning plan's work by the thread count at the call.
  void size_tasks_at_call(ContractionPlan& plan) const {
    constexpr auto kCounts = std::to_array<int64_t>(
        {kMaxThreads, 192, 128, 96, 64, 48, 32, 24, 16, 12, 8, 6, 4, 3, 2, 1});
    const Expr threads = max(min(thread_count(), kMaxThreads), 1);
    if (!std::ranges::all_of(extents_of(nest_.loops), is_constant))
      return size_tasks(plan, threads);
    // With constant extents the task sizes are computed here for each of kCounts, and the call
    // selects among them.
    size_tasks(plan, index_constant(kCounts[0]));
    ContractionPlan fewer = plan;
    for (const int64_t count : std::span(kCounts).subspan(1)) {
      const ContractionPlan more = fewer;
      size_tasks(fewer, index_constant(count));
      for (const auto share :
           {&ContractionPlan::panels_per_task, &ContractionPlan::row_tiles_per_task}) {
        if (!same(fewer.*share, more.*share))
          plan.*share = select(le(thread_count(), count), fewer.*share, plan.*share);
      }
    }
  }

 private:
  static double estimate_of(const Expr& extent) { return real(estimate(extent)); }
  /// The buffer of pre-packed panels, or null if the columns are not packed yet.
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
      // A loop of extent 1 counts as a batch. Fused with the rows, it would leave a remainder in
      // their subscripts.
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

  /// Whether the operand's whole buffer fits the first-level cache, so that packing gains nothing.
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

  std::vector<bool> columns_to_pack(const ContractionPlan& plan) const {
    // With more rows than this, a packed panel is reused enough to pay for the copy.
    constexpr double kRowsWorthPacking = 16;
    // The operations of decoding that cost nothing: a shift and a mask run on units that the
    // multiplications leave idle.
    constexpr double kFreeDecoding = 2;
    const bool has_many_rows = row_count() > kRowsWorthPacking;
    return transformed(operands_.columns, [&](const Expr& operand) -> bool {
      if (panels_in(operand)) return decoding_operations(operand) > kFreeDecoding && has_many_rows;
      const bool can_stay = is_plain(operand, columns_.var) &&
                            (machine_.masks_loads_of(operand->dtype) || !has_tail(plan));
      return !can_stay || (has_many_rows && !slides(operand, nest_) && !is_small(operand));
    });
  }

  /// Whether a row operand is contiguous along the rows, and so not along depth.
  bool is_transposed(const Expr& operand) const {
    return !slides(operand, nest_) && reads_in(operand, nest_)[0].has_stride(rows_.var, 1) &&
           uses_any(operand, depth_loops_);
  }

  std::vector<bool> rows_to_pack(bool has_one_panel) const {
    // The most buffers whose rows are read in place. Each row of each buffer takes a register for
    // its address, while packed copies lie at fixed offsets from one address.
    constexpr size_t kMostSources = 2;
    Buffers sources;
    for (const Expr& operand : operands_.rows) {
      for (const BufferRef& source : buffers_read(operand)) {
        if (!has(sources, source)) sources.push_back(source);
      }
    }
    return transformed(operands_.rows, [&](const Expr& operand) -> bool {
      if (!is_load(operand)) return true;
      // With one panel, a copy of a row would be read only once.
      return !has_one_panel && (is_transposed(operand) || sources.size() > kMostSources);
    });
  }

  /// A symbolic number of rows is planned for as if it were small. A call with many rows loses
  /// nothing by a plan that streams its panels, and one with few gains.
  bool may_have_few_rows() const { return !is_constant(rows_.extent * outer_rows_); }

  /// Prefetching the next panel pays for a middling number of row tiles. Fewer keep memory busy as
  /// it is, and with more the first tile's wait is a small part of the time.
  bool streams_panels(const ContractionPlan& plan) const {
    constexpr double kFewestTiles = 3;
    constexpr double kMostTiles = 64;
    const double tiles = row_count() / plan.rows;
    return panels() && !has(plan.pack_columns, true) && kFewestTiles <= tiles &&
           (tiles <= kMostTiles || may_have_few_rows());
  }

  int unrolled_steps(const ContractionPlan& plan) const {
    constexpr int kSteps = 4;          // It gains a tenth on ResNets on Zen 3, and 8 gains no more.
    constexpr double kShortStep = 12;  // The most vector operations in a step that is unrolled.
    constexpr double kDeep = 64;       // The least depth that is unrolled.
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

  /// Whether so many tasks would pack the same rows that one transposed copy of them all is better.
  bool packs_rows_often(const ContractionPlan& plan) const {
    constexpr int64_t kOften = 3;        // Blocks of panels, each of which packs the rows.
    constexpr double kMostScratch = 64;  // The copy's size, in multiples of the second-level cache.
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

  /// Sets the plan's tile to the cheapest that fits the registers, and returns its cycles for one
  /// batch.
  double choose_tile(ContractionPlan& plan) const {
    // Cycles added for each load, which break ties in favour of less traffic from the caches.
    constexpr double kLoadPenalty = 0.07;
    // A factor for a narrower last panel, which divides badly among threads and needs a second
    // kernel.
    constexpr double kUnevenPanels = 1.02;
    // The most column operands that are counted as live in registers at once.
    constexpr int64_t kMostHeldColumns = 8;
    // The least cycles to load a vector of the panel.
    constexpr double kPanelLoad = 1.25;
    // A factor on the panel's cache traffic, for the rows and the output that share the bandwidth.
    constexpr double kSharedBus = 1.15;
    // A factor on the latency of the sums. A tile that only just hides it loses each cycle that a
    // load is late.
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
    // Registers are left spare for broadcasts, several of which LLVM may load ahead, and for
    // intermediate values or a mask.
    const bool holds_a_mask = has_tail(plan) && has(plan.pack_columns, false) && !panels();
    const int spare =
        std::max(operations > 1 || holds_a_mask ? 3 : 2, machine_.vector_registers / 8);
    // In a long step, such as a block of dots, the operands and their scales are loaded one by one,
    // and are not all live at once.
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
        const double per_row_tile = real(total_vectors / vectors) * step_cycles(rows, vectors) +
                                    (last > 0 ? step_cycles(rows, last) : 0);
        // A symbolic number of rows wastes half a tile on average.
        const double row_tiles = is_constant(rows_.extent)
                                     ? real(ceil_div(estimate(rows_.extent), rows))
                                     : estimate_of(rows_.extent) / rows + 0.5;
        const double cost = per_row_tile * row_tiles * (last > 0 ? kUnevenPanels : 1);
        if (cost >= best) continue;
        best = cost;
        plan.vectors = vectors;
        plan.rows = rows;
        plan.has_spare_registers = registers + rows + spare <= machine_.vector_registers;
      }
    }
    return best * estimate_of(outer_rows_) * depth();
  }

  /// A factor on the tile's cycles, for rows whose reads use the cache lines badly.
  double row_access_penalty(const std::vector<bool>& pack_rows) const {
    constexpr double kScatteredRows = 4;  // As measured on 1x1 convolutions with channels first.
    constexpr double kFarWindows = 1.1;
    if (has_scattered_rows(pack_rows)) return kScatteredRows;
    return has_far_windows() ? kFarWindows : 1;
  }

  /// Whether the rows are read in place, with a new cache line for each row at each step.
  bool has_scattered_rows(const std::vector<bool>& pack_rows) const {
    for (size_t i = 0; i < operands_.rows.size(); ++i) {
      const Expr& operand = operands_.rows[i];
      if (pack_rows[i] || is_small(operand)) continue;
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

  /// The cycles to copy one vector of columns: a load and a store if the access is dense, a share
  /// of a transpose if it is contiguous along any of `others`, and otherwise a load and a store for
  /// each lane.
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
    // Transposed rows lie in a new cache line at each step. Other rows take a load and a store for
    // each vector, and a tile of few columns has short vectors.
    const double step =
        plan.rows_are_transposed ? 1 + kFetchCycles : std::max(2.0 * plan.rows / plan.lanes, 1.0);
    const double steps = real(std::ranges::count(plan.pack_rows, true)) * step;
    return std::max(steps, plan.rows_are_transposed ? kFetchCycles : 0) * depth() * row_count() /
           plan.rows;
  }

  double writing_cycles(const ContractionPlan& plan) const {
    const Access write = write_in(nest_.body, nest_);
    const double passes = plan.depth_block.loop ? depth() / real(machine_.depth_block) : 1;
    // In a strided output, a tile writes only a short part of each cache line.
    const double waste = write.is_dense_along(columns_.var) ? 1 : 2;
    return passes * row_count() * real(column_vectors(plan)) * moving_cycles(write, {rows_}, plan) *
           waste;
  }

  /// Sets the size of a task. Threads divide the columns where they can, since then no panel is
  /// packed twice, and otherwise the rows.
  void size_tasks(ContractionPlan& plan, const Expr& thread_count) const {
    // With this many tasks for each thread, an uneven division no longer matters.
    constexpr int64_t kTasksToEvenOut = 4;
    // The greatest depth at which a product counts as shallow.
    constexpr int64_t kShallow = 32;
    // The cost of writing a tile out, in steps of depth.
    constexpr int64_t kWritingSteps = 4;
    // The fewest steps of a tile that are worth a task of their own.
    constexpr int64_t kStepsPerTask = 900;
    // The steps of depth in all of a task's panels, where those are streamed. 1,024 was no faster
    // in benchmarks/models.py.
    constexpr int64_t kStepsPerStream = 256;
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
    // A task's panels take up to two fifths of the second-level cache. Streamed ones take less,
    // since nothing prefetches a thread's first panels.
    const int64_t cached_steps = machine_.l2_bytes * 2 / 5 / step_bytes;
    const bool is_streamed = plan.streams_panels && rows_stay_cached(plan);
    const Expr cached_panels = max((is_streamed ? kStepsPerStream : cached_steps) / block_depth, 1);
    const Expr is_uneven =
        lt(threads, batches) & lt(batches, kTasksToEvenOut * threads) & ne(batches % threads, 0);
    // The tasks that each batch should give, so that every thread has work.
    const Expr wanted = is_int(is_uneven, 1) ? index_constant(2) : ceil_div(threads, batches);
    const Expr fewest_blocks = ceil_div(panels, cached_panels);
    // A few panels that do not divide evenly stay together, and the rows are divided instead. The
    // rows of a shallow product are divided too, since it packs little and writes best in whole
    // rows.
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
          balanced_task_size(estimate(panels), estimate(plan.panels_per_task), estimate(wanted)));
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
  // The fewest cycles that are divided among threads: two of the thread pool's smallest chunks.
  constexpr double kWorthThreads = 12000;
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
  if (winner && best && !machine.has_one_core && !is_small) winner->size_tasks_at_call(*best);
  return best;
}

}  // namespace tenloom::autoschedule
