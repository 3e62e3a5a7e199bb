// Applies a contraction's plan through the schedule primitives. `contraction.h` shows the loops.
#include <algorithm>

#include "arith/simplify.h"
#include "autoschedule/contraction.h"
#include "autoschedule/panels.h"
#include "graph/access.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;
using schedule::Padding;

namespace {

/// The largest extent of a window's loop that is unrolled.
constexpr int64_t kMostUnrolledTaps = 7;

/// The loops over a register tile, which are the innermost of each block that reads or writes one.
struct TileLoops {
  VarRef row;
  VarRef vector;
  VarRef lane;
};

TileLoops tile_loops(const Nest& nest) {
  const Vars loops = nest.innermost_loops(3);
  return {loops[0], loops[1], loops[2]};
}

/// A prefetch of the element at a row-major offset, which may lie outside the buffer.
Stmt prefetch_at_offset(const BufferRef& buffer, const Expr& offset) {
  Exprs element(buffer->shape.size(), index_constant(0));
  element.back() = offset;
  return prefetch_of(buffer, element);
}

class Tiler {
 public:
  Tiler(const ContractionPlan& plan, schedule::Schedule& s, const std::string& block)
      : plan_(plan), s_(s), block_(block) {}

  void run(const std::optional<Epilogue>& epilogue) {
    tile();
    // A strided output is slow to write, so the blocks of depth first add up in a buffer that has
    // the tiles' layout.
    std::optional<std::string> sum_writer;
    if (plan_.output_is_strided && depth_block_)
      sum_writer = s_.accumulate(block_, depth_block_, "global");
    pack_operands();
    const bool has_unrolled_steps = !unroll_a_window() && unroll_steps();
    Stmt request = plan_.streams_panels ? request_for_next_panel() : nullptr;
    if (request && has_unrolled_steps)
      request = substitute(request, {{depth_.back(), index_constant(0)}});
    const Stmt row_request = request_for_later_rows(block_, row_);
    const std::string writer = s_.accumulate(block_, depth_[0], "local");
    // Packed panels are padded, and are read without a mask, which would take registers from the
    // tile.
    Buffers panels = buffers_read(s_.nest(block_).body);
    std::erase_if(panels, [](const BufferRef& buffer) { return buffer->scope != kPanels; });
    s_.pad(block_, lane_, Padding::kZeroLoads, panels);
    s_.pad(block_, row_, Padding::kRepeatLast);

    const Nest writing = s_.nest(writer);
    const bool is_simple = (sum_writer || !epilogue) &&
                           write_in(writing.body, writing).has_stride(writing.loops.back().var, 1);
    if (!is_simple || has_edges_) write_out_in_loops(writer, is_simple);
    if (sum_writer) {
      const TileLoops loops = tile_loops(s_.nest(*sum_writer));
      for (const VarRef& loop : {loops.row, loops.vector}) s_.set_mode(loop, LoopKind::kSerial);
    }
    const std::string last_writer = sum_writer.value_or(writer);
    if (plan_.output_is_strided) write_out_along_rows(last_writer);
    if (epilogue) s_.fuse_consumer(last_writer, epilogue->stage, epilogue->keeps_result);
    if (is_simple) specialize_writing(writer);
    if (request) {
      // Unrolled steps share one prefetch, which goes in the loop around them.
      const size_t unrolled_loops = has_unrolled_steps ? 1 : 0;
      s_.prefetch(depth_[depth_.size() - 1 - unrolled_loops], request);
    }
    if (row_request) s_.prefetch(depth_.back(), row_request);
    narrow_last_panel();
    if (!plan_.prefetches_output) return;
    const Stmt& last = epilogue && !plan_.depth_block.loop ? epilogue->stage.body : writing.body;
    s_.prefetch(panel_, buffers_written(last)[0], index_constant(0));
  }

 private:
  /// Splits and orders the loops, and sets their modes.
  void tile() {
    const Nest nest = s_.nest(block_);
    has_edges_ = !arith::can_prove(
        eq(nest.extent(plan_.column_loop) % (int64_t{plan_.lanes} * plan_.vectors), 0));
    const auto [vectors, lane] = s_.split(plan_.column_loop, index_constant(plan_.lanes));
    vector_count_ = s_.extent(vectors);
    const auto [panels, vector] = s_.split_within(
        vectors, s_.name_size("vectors_per_panel", plan_.vectors_per_panel), plan_.vectors);
    panels_per_task_ = s_.name_size("panels_per_task", plan_.panels_per_task);
    const auto [panel_blocks, panel] = s_.split(panels, panels_per_task_);
    const auto [row_tiles, row] = s_.split(plan_.row_loop, index_constant(plan_.rows));
    panel_ = panel;
    row_ = row;
    vector_ = vector;
    lane_ = lane;

    depth_ = nest.reduction;
    whole_depth_ = product(extents_of(nest.reduction_loops()));
    Vars outer_depth;
    if (const Cut& cut = plan_.depth_block; cut.loop) {
      const auto [blocks, within] =
          s_.split(cut.loop, s_.name_size("depth_block", cut.factor), true);
      const auto place = std::ranges::find(depth_, cut.loop);
      outer_depth = joined({{depth_.begin(), place}, Vars{blocks}});
      depth_block_ = outer_depth[0];
      depth_.erase(depth_.begin(), place);
      depth_.front() = within;
    }
    const Vars all_row_tiles = joined({plan_.outer_row_loops, {row_tiles}});
    const Vars inside = joined({{panel}, depth_, {row, vector, lane}});
    s_.reorder(joined({plan_.batch_loops, {panel_blocks}, all_row_tiles, outer_depth, inside}));
    tiles_per_task_ = s_.name_size("row_tiles_per_task", plan_.row_tiles_per_task);
    const auto [row_chunks, row_tile] = s_.split(s_.fuse(all_row_tiles), tiles_per_task_);
    row_tile_ = row_tile;
    // With the rows outermost, consecutive tasks, which go to one thread, have the same rows and
    // different panels.
    s_.reorder(joined({{row_chunks, panel_blocks}, outer_depth, {row_tile}}));

    s_.set_mode(row, LoopKind::kUnrolled);
    s_.set_mode(vector, LoopKind::kUnrolled);
    s_.set_mode(lane, LoopKind::kVectorized);
    parallelize(s_, joined({plan_.batch_loops, {panel_blocks, row_chunks}}));
  }

  /// Moves one short reduction loop, such as a window's, innermost and unrolls it, since it is too
  /// short to pay for its branch. A window that slides along the tile needs spare registers for
  /// that: LLVM keeps its loads from step to step, and would spill the tile. Says whether it
  /// unrolled one.
  bool unroll_a_window() {
    const Nest nest = s_.nest(block_);
    const std::vector<Access> reads = reads_in(nest.body, nest);
    const bool any_order = static_cast<bool>(merger_of(nest.body.as<Combine>()->reducer));
    // The outermost loop stays, and only the innermost can be taken if the order is fixed.
    const size_t first_candidate = any_order ? 1 : std::max<size_t>(depth_.size() - 1, 1);
    for (size_t i = depth_.size(); i-- > first_candidate;) {
      const Loop tap{depth_[i], s_.extent(depth_[i])};
      const auto overlaps = [&](const Access& read) {
        return read.overlaps(row_, tap) || read.overlaps(lane_, tap);
      };
      if (as_int(tap.extent).value_or(INT64_MAX) > kMostUnrolledTaps) return false;
      if (!plan_.has_spare_registers && std::ranges::any_of(reads, overlaps)) continue;
      depth_.erase(depth_.begin() + static_cast<ptrdiff_t>(i));
      depth_.push_back(tap.var);
      s_.reorder(depth_);
      s_.set_mode(tap.var, LoopKind::kUnrolled);
      return true;
    }
    return false;
  }

  /// Unrolls the innermost loop of depth by the plan's factor, if that divides it. Says whether it
  /// did.
  bool unroll_steps() {
    const auto last = std::find_if(depth_.rbegin(), depth_.rend(),
                                   [&](const VarRef& loop) { return !is_int(s_.extent(loop), 1); });
    if (plan_.unrolled_steps == 1 || last == depth_.rend()) return false;
    const VarRef& loop = *last;
    const Nest nest = s_.nest(block_);
    if (!is_int(s_.extent(loop) % plan_.unrolled_steps, 0) ||
        std::ranges::any_of(nest.guards, [&](const Expr& guard) { return uses(guard, loop); }))
      return false;
    const auto [rounds, step] = s_.split(loop, index_constant(plan_.unrolled_steps));
    depth_.erase(std::prev(last.base()));
    depth_ = joined({depth_, {rounds, step}});
    s_.reorder(depth_);
    s_.set_mode(step, LoopKind::kUnrolled);
    return true;
  }

  /// The prefetch for one step of depth. Between them, the tiles of rows prefetch once what will be
  /// read in place of the current block of the panel: its next block of depth, or else the first
  /// block of the corresponding panel in the next task.
  Stmt request_for_next_panel() const {
    const Nest nest = s_.nest(block_);
    const Load& read = *panels_in(nest.body);
    const Buffer& panels = *read.buffer;
    const Expr zero = index_constant(0);
    Substitution at_start{{vector_, zero}, {lane_, zero}};
    Expr step = zero;
    Expr steps = index_constant(1);
    for (const VarRef& loop : depth_) {
      at_start[loop] = zero;
      step = step * nest.extent(loop) + loop;
      steps = steps * nest.extent(loop);
    }
    const Expr& width = panels.shape.back();
    const Expr panel = width * whole_depth_;
    const Expr end = substitute(flat_index(panels, read.indices), at_start) + steps * width;
    const Expr next = end + select(eq(end % panel, 0), (panels_per_task_ - 1) * panel, 0);
    const Expr stride =
        min(ceil_div(width, tiles_per_task_), Machine::kLineBytes / panels.dtype.bytes());
    return prefetch_at_offset(read.buffer, next + (row_tile_ * steps + step) * stride);
  }

  /// The prefetch of later rows for one step of depth, if the block reads transposed rows from
  /// memory. Otherwise null.
  Stmt request_for_later_rows(const std::string& block, const VarRef& row) const {
    constexpr int64_t kLinesAhead = 2;  // The prefetch distance, in cache lines.
    if (!plan_.prefetches_rows) return nullptr;
    const Nest nest = s_.nest(block);
    Stmt request;
    for_each<Load>(nest.body, [&](const Load& read) {
      if (!uses(&read, row_tile_) || uses(&read, lane_) ||
          !reads_in(&read, nest)[0].has_stride(row, 1))
        return;
      const Expr first_row =
          substitute(flat_index(*read.buffer, read.indices), {{row, index_constant(0)}});
      const int64_t distance = kLinesAhead * Machine::kLineBytes / read.dtype.bytes();
      request = prefetch_at_offset(read.buffer, first_row + distance);
    });
    return request;
  }

  void pack_operands() {
    const Operands operands = operands_of(s_.nest(block_), lane_, row_);
    for (const Expr& operand : packed(operands.columns, plan_.pack_columns)) pack_columns(operand);
    for (const Expr& operand : packed(operands.rows, plan_.pack_rows)) pack_rows(operand);
  }

  /// The operands to pack, the largest expression first, since one may contain another, as a sum of
  /// words does.
  static Exprs packed(const Exprs& operands, const std::vector<bool>& is_packed) {
    Exprs chosen;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (is_packed[i]) chosen.push_back(operands[i]);
    }
    std::ranges::stable_sort(chosen, std::greater(), [](const Expr& e) { return e->size; });
    return chosen;
  }

  /// The position of the first loop that a column packer does not share with the contraction. From
  /// there on its loops are: panel, depth..., vector, lane.
  ptrdiff_t first_packer_loop() const {
    return static_cast<ptrdiff_t>(s_.nest(block_).position(row_tile_));
  }

  /// A column packer's loops of depth.
  Loops packer_depth(const std::string& packer) const {
    const Loops loops = s_.nest(packer).loops;
    const ptrdiff_t panel = first_packer_loop();
    const ptrdiff_t vector = std::ssize(loops) - 2;
    return panel < vector ? Loops(loops.begin() + panel + 1, loops.begin() + vector) : Loops{};
  }

  void pack_columns(const Expr& operand) {
    const std::string packer = s_.stage(block_, operand, row_tile_, "global");
    const Nest nest = s_.nest(packer);
    const VarRef lane = nest.loops.back().var;
    s_.set_mode(lane, LoopKind::kVectorized);
    const bool is_contiguous = reads_in(nest.body, nest)[0].has_stride(lane, 1);
    if (!is_contiguous) transpose_into_panels(packer);
    s_.pad(packer, lane, Padding::kZeroLoads);
    if (!is_contiguous) return;
    // The loop over panels moves inside those of depth, so that the source is read in order.
    Vars order = vars_of(nest.loops);
    order.erase(order.begin(), order.begin() + first_packer_loop());
    const auto panel = order.begin();
    const auto vector = order.end() - 2;
    std::rotate(panel, panel + 1, vector);
    s_.reorder(order);
    s_.set_mode(*vector, LoopKind::kUnrolled);
  }

  /// Fuses the packer's loops of depth, if together they are contiguous in its source.
  void fuse_depth(const std::string& packer, const Loops& depth) {
    const Nest nest = s_.nest(packer);
    const Access read = reads_in(nest.body, nest)[0];
    int64_t run = 1;
    for (auto loop = depth.rbegin(); loop != depth.rend(); ++loop) {
      if (!is_constant(loop->extent) ||
          (!is_int(loop->extent, 1) && !read.has_stride(loop->var, run)))
        return;
      run *= estimate(loop->extent);
    }
    if (depth.size() < 2) return;
    for (const Loop& loop : depth) s_.set_mode(loop.var, LoopKind::kSerial);
    s_.fuse(vars_of(depth));
  }

  /// Packs an operand that is contiguous along depth through square transposes.
  ///
  ///     for depth: for vector: for lane   ->   for vector: for tiles: for step: for lane
  void transpose_into_panels(const std::string& packer) {
    const Loops depth_loops = packer_depth(packer);
    if (depth_loops.empty() || plan_.lanes > kMaxTransposed || plan_.lanes < 4) return;
    fuse_depth(packer, depth_loops);
    const Nest nest = s_.nest(packer);
    const Vars innermost = nest.innermost_loops(3);
    const VarRef& depth = innermost[0];
    const VarRef& vector = innermost[1];
    const VarRef& lane = innermost[2];
    const auto is_transposed = [&](const Access& read) {
      return read.has_stride(depth, 1) && !read.is_dense_along(lane);
    };
    if (estimate(nest.extent(depth)) < plan_.lanes / 2 ||
        std::ranges::none_of(reads_in(nest.body, nest), is_transposed))
      return;
    s_.set_mode(vector, LoopKind::kSerial);
    const auto [tiles, step] = s_.split(depth, index_constant(plan_.lanes));
    s_.reorder({vector, tiles, step, lane});
    transpose_loads(s_, packer);
  }

  /// Packs a tile's rows, in vectors along the rows if they are transposed, and otherwise along
  /// depth.
  void pack_rows(const Expr& operand) {
    const auto along = std::find_if(depth_.rbegin(), depth_.rend(), [&](const VarRef& loop) {
      return uses(operand, loop) && !is_int(s_.extent(loop), 1);
    });
    const bool along_rows = plan_.rows_are_transposed || along == depth_.rend();
    const std::string packer =
        s_.stage(block_, operand, panel_, "global", along_rows ? row_ : *along);
    const Vars innermost = s_.nest(packer).innermost_loops(2);
    const VarRef& outer = innermost[0];
    const VarRef& inner = innermost[1];
    const Stmt request = along_rows ? request_for_later_rows(packer, inner) : nullptr;
    s_.pad(packer, along_rows ? inner : outer, Padding::kZeroLoads);
    const VarRef lane = along_rows ? inner : s_.split(inner, index_constant(plan_.lanes)).second;
    s_.set_mode(lane, LoopKind::kVectorized);
    if (request) s_.prefetch(outer, request);
  }

  /// Writes the tile out in loops. It is first spilled from its registers to memory, so that the
  /// code for edges and epilogues is generated once and not for each register.
  void write_out_in_loops(const std::string& writer, bool whole_rows) {
    const Nest nest = s_.nest(writer);
    const TileLoops writing = tile_loops(nest);
    Exprs totals;
    for_each<Load>(nest.body, [&](const Load& total) { totals.emplace_back(&total); });
    for (const Expr& total : totals) {
      const std::string spill = s_.stage(writer, total, writing.row, "local");
      const TileLoops spilling = tile_loops(s_.nest(spill));
      for (const VarRef& loop : {spilling.row, spilling.lane, spilling.vector})
        s_.pad(spill, loop, Padding::kZeroLoads);
      s_.set_mode(spilling.row, LoopKind::kUnrolled);
      s_.set_mode(spilling.vector, LoopKind::kUnrolled);
      s_.set_mode(spilling.lane, LoopKind::kVectorized);
    }
    s_.set_mode(writing.row, LoopKind::kSerial);
    if (!whole_rows) s_.set_mode(writing.vector, LoopKind::kSerial);
  }

  /// Writes an output that is contiguous along the rows through square transposes.
  void write_out_along_rows(const std::string& writer) {
    const Nest nest = s_.nest(writer);
    const TileLoops loops = tile_loops(nest);
    const int size = lanes_for(index_constant(plan_.rows), kMaxTransposed);
    if (size < 4 || size > plan_.lanes || !write_in(nest.body, nest).has_stride(loops.row, 1))
      return;
    s_.set_mode(loops.lane, LoopKind::kSerial);
    const auto [squares, column] = s_.split(loops.lane, index_constant(size));
    const auto [once, row] = s_.split(loops.row, index_constant(size));
    s_.reorder({once, loops.vector, squares, column, row});
    s_.set_mode(row, LoopKind::kVectorized);
    transpose_loads(s_, writer);
  }

  /// Gives the write-out special cases: the first block of depth need not read the output, and a
  /// whole panel needs no masks.
  void specialize_writing(const std::string& writer) {
    const Nest nest = s_.nest(writer);
    const TileLoops loops = tile_loops(nest);
    const Expr is_first =
        all_of(transformed(nest.reduction, [](const VarRef& loop) { return eq(loop, 0); }));
    Expr is_whole = bool_constant(true);
    for (const Expr& guard : nest.guards) {
      if (!uses(guard, loops.vector)) continue;
      is_whole = is_whole & substitute(guard, {{loops.vector, index_constant(plan_.vectors - 1)},
                                               {loops.lane, index_constant(plan_.lanes - 1)}});
    }
    Exprs cases{is_first & is_whole};
    if (!is_constant(is_first) && !is_constant(is_whole))
      cases.insert(cases.end(), {is_first, is_whole});
    s_.specialize(loops.row, cases);
  }

  /// The last panel gets a kernel of exactly its width.
  void narrow_last_panel() {
    const Nest nest = s_.nest(block_);
    const auto limit =
        std::ranges::find_if(nest.guards, [&](const Expr& guard) { return uses(guard, vector_); });
    if (limit == nest.guards.end() || arith::can_prove(eq(vector_count_ % plan_.vectors, 0)))
      return;
    Exprs widths;
    // With a constant number of vectors, one test for a whole panel separates the two widths.
    const int narrowest = is_constant(vector_count_) ? plan_.vectors : 1;
    for (int width = plan_.vectors; width >= narrowest; --width)
      widths.push_back(substitute(*limit, {{vector_, index_constant(width - 1)}}));
    s_.specialize(depth_[0], widths);
  }

  const ContractionPlan& plan_;
  schedule::Schedule& s_;
  const std::string& block_;
  VarRef row_tile_;
  VarRef panel_;
  VarRef depth_block_;  // The outermost loop over blocks of depth, or null.
  Vars depth_;          // The reduction loops within a block of depth, outermost first.
  VarRef row_;
  VarRef vector_;
  VarRef lane_;
  Expr vector_count_;
  Expr whole_depth_;
  Expr panels_per_task_;
  Expr tiles_per_task_;
  bool has_edges_ = false;
};

}  // namespace

void apply(const ContractionPlan& plan, schedule::Schedule& s, const std::string& block,
           const std::optional<Epilogue>& epilogue) {
  Tiler(plan, s, block).run(epilogue);
}

}  // namespace tenloom::autoschedule
