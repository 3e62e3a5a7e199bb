// Chooses the layouts of temporaries. A convolution's output channels are the columns of its
// contraction. With them last in memory, a register tile is written in whole vectors, and the next
// convolution's reduction is contiguous. Later stages keep that layout.
//
//     for f, y, x: C[f, y, x] = sum(...)            for y, x, f: C[y, x, f] = sum(...)
//     for f, y, x: R[f, y, x] = g(C[f, y, x])   ->  for y, x, f: R[y, x, f] = g(C[y, x, f])

#include <algorithm>

#include "arith/simplify.h"
#include "graph/access.h"
#include "graph/factors.h"
#include "graph/fallbacks.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "schedule/schedule.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// Gives a reduction the shape and the loops of the map that reads it, if the map only reshapes its
/// leading axes. The map can then be its epilogue.
void align(Nest& reduction, Nest& map) {
  const auto* step = reduction.body.as<Combine>();
  const Store& write = *map.body.as<Store>();
  if (!step || step->buffers.size() != 1 || !reduction.is_rectangular()) return;
  const BufferRef old = step->buffers[0];
  const Exprs& shape = write.buffer->shape;
  if (same(old->shape, shape) || shape.empty() || old->shape.empty() ||
      !same(old->shape.back(), shape.back()))
    return;
  Exprs indices;
  for_each<Load>(map.body, [&](const Load& read) {
    if (read.buffer == old) indices = read.indices;
  });
  arith::Facts facts = map.facts();
  if (!arith::can_prove(eq(flat_index(*old, indices), flat_index(*write.buffer, write.indices)),
                        facts) ||
      !arith::can_prove(eq(product(old->shape), product(shape))))
    return;

  const BufferRef result = with(*old, [&](Buffer& b) { b.shape = shape; });
  Substitution points;
  for (size_t d = 0; d < indices.size(); ++d) points[step->indices[d]] = indices[d];
  reduction.init =
      store(result, write.indices, substitute(reduction.init.as<Store>()->value, points));
  reduction.body = make<Combine>(Buffers{result}, write.indices, step->reducer,
                                 Exprs{substitute(step->values[0], points)});
  const Loops depth = reduction.reduction_loops();
  reduction.loops = map.loops;
  reduction.loops.insert(reduction.loops.end(), depth.begin(), depth.end());
  reduction.renew_loops(0);
  tidy(reduction);
  const Expr element = load(result, write.indices);
  map.body = rewrite<Load>(
      map.body, [&](const Load& read) { return read.buffer == old ? element : nullptr; });
}

void align_reductions(Run& run, const Constants& constants) {
  const Users users(run);
  for (Nest& stage : run.stages) {
    const BufferRef result = result_of(stage);
    if (users.readers(result).size() != 1 || run.shares(result) || constants.is_constant(stage))
      continue;
    Nest& reader = run.stages[users.readers(result)[0]];
    if (schedule::is_pointwise(reader) && reads_once(reader, result) &&
        !has_runtime_check(reader.body))
      align(stage, reader);
  }
}

/// Splits each loop of a weighted sum that its subscripts divide by a constant, as groups and heads
/// do. The reduction loops of narrow weights stay whole, since their divisions belong to the
/// encoding, which packing deals with.
void split_divided_loops(Nest& stage, const Constants& constants) {
  if (!has_weights(stage, constants) || !stage.is_rectangular()) return;
  const bool is_narrow = Factors::of(stage).has_value();
  split_by_divisors(stage,
                    [&](const Loop& loop) { return !is_narrow || !stage.reduces(loop.var); });
}

/// Sorts the reduction loops by their strides in `data`, the smallest innermost.
void order_reduction_loops(Nest& stage, const Expr& data) {
  Loops depth = stage.reduction_loops();
  const std::vector<Access> reads = reads_in(data, stage);
  if (!reads.empty()) {
    std::ranges::stable_sort(depth, std::greater(), [&](const Loop& loop) {
      const auto stride = reads[0].stride(loop.var);
      return stride && !is_int(loop.extent, 1) ? std::abs(estimate(stride->to_expr())) : INT64_MAX;
    });
  }
  stage.loops = stage.spatial_loops();
  stage.loops.insert(stage.loops.end(), depth.begin(), depth.end());
  stage.reduction = vars_of(depth);
}

class Layouts {
 public:
  Layouts(const Run& run, const Constants& constants, PanelWidth panel_width)
      : run_(run), constants_(constants), panel_width_(panel_width) {}

  /// Adapts the stage to the layouts of its inputs, and then chooses that of its result. The stages
  /// must come in order.
  void choose(Nest& stage) {
    rewrite_accesses(stage);
    if (constants_.is_constant(stage) || (!stage.body.as<Combine>() && !stage.body.as<Store>()))
      return;
    split_divided_loops(stage, constants_);
    const auto weighted = Weighted::of(stage, constants_);
    if (weighted) order_reduction_loops(stage, weighted->data);
    const VarRef last = weighted ? weighted->column.var : dense_loop(stage);
    const BufferRef result = result_of(stage);
    if (!last || run_.shares(result) || buffers_written(stage.body).size() > 1 ||
        !stage.is_rectangular())
      return;

    const Exprs indices = result_indices(stage);
    const auto axis = static_cast<size_t>(
        std::ranges::find_if(indices, [&](const Expr& index) { return uses(index, last); }) -
        indices.begin());
    if (axis + 1 >= indices.size()) return;
    const BufferRef moved =
        with(*result, [&](Buffer& b) { b.shape = moved_to_end(b.shape, axis); });
    moves_[result] = {moved, axis};
    moved_.insert(moved);
    const Nest before = stage;
    rewrite_accesses(stage);
    // The loops follow the new layout: the other spatial ones, the moved axis, the reduction.
    std::ranges::stable_sort(stage.loops, {}, [&](const Loop& loop) {
      if (stage.reduces(loop.var)) return 2;
      return uses(indices[axis], loop.var) ? 1 : 0;
    });
    if (weighted && !panel_width_(before, stage, last)) {
      moves_.erase(result);
      stage = before;
    }
  }

 private:
  /// The buffer that replaces another, and the axis of that other which it has last.
  struct Move {
    BufferRef buffer;
    size_t axis = 0;
  };

  /// The spatial loop along which the stage's largest input is contiguous, if that input has a
  /// changed layout. Otherwise null.
  VarRef dense_loop(const Nest& stage) const {
    const Load* largest = nullptr;
    const auto weight = [&](const Load& read) {
      return std::pair(volume(read.buffer->shape), moved_.contains(read.buffer));
    };
    const Stmt without_rare_reads = without_fallbacks(stage.body);
    for_each<Load>(without_rare_reads, [&](const Load& read) {
      if (!constants_.contains(read.buffer) && (!largest || weight(*largest) < weight(read)))
        largest = &read;
    });
    if (!largest) return nullptr;
    // In training, what the forward pass has saved comes in the layout that it had there.
    const bool is_saved =
        constants_.has_trained() && run_.shares(largest->buffer) &&
        loops_used(stage.loops, largest).size() >= nontrivial(stage.loops).size() &&
        largest->indices.size() >= result_of(stage)->shape.size();
    if (!moved_.contains(largest->buffer) && (!is_saved || summed_product(stage))) return nullptr;
    const Access read = reads_in(largest, stage)[0];
    for (const Loop& loop : nontrivial(stage.spatial_loops())) {
      if (read.has_stride(loop.var, 1)) return loop.var;
    }
    return nullptr;
  }

  void rewrite_accesses(Nest& stage) const {
    const auto move = [this](BufferRef& buffer, Exprs& indices) {
      const Move& found = moves_.at(buffer);
      indices = moved_to_end(indices, found.axis);
      buffer = found.buffer;
    };
    const auto moved = [&](const Node& node) -> NodeRef {
      const NodeRef ref = &node;
      if (const auto* read = ref.as<Load>(); read && moves_.contains(read->buffer))
        return with(*read, [&](Load& l) { move(l.buffer, l.indices); });
      if (const auto* write = ref.as<Store>(); write && moves_.contains(write->buffer))
        return with(*write, [&](Store& s) { move(s.buffer, s.indices); });
      const auto* step = ref.as<Combine>();
      return step && moves_.contains(step->buffers[0])
                 ? with(*step, [&](Combine& c) { move(c.buffers[0], c.indices); })
                 : nullptr;
    };
    for (Stmt* code : {&stage.init, &stage.body}) *code = rewrite<Node>(*code, moved);
    for (Loop& loop : stage.loops) loop.extent = rewrite<Node>(loop.extent, moved);
  }

  const Run& run_;
  const Constants& constants_;
  PanelWidth panel_width_;
  std::unordered_map<BufferRef, Move> moves_;
  std::unordered_set<BufferRef> moved_;
};

}  // namespace

void split_by_divisors(Nest& stage, FunctionRef<bool(const Loop&)> wanted) {
  for (size_t i = 0; i < stage.loops.size(); ++i) {
    const Loop loop = stage.loops[i];
    const int64_t size = wanted(loop) ? divisor_of(loop, stage.body) : 1;
    if (size == 1 || as_int(loop.extent).value_or(1) % size != 0) continue;
    split_off(stage, i, size);
    tidy(stage);
  }
}

void choose_layouts(Run& run, const Constants& constants, PanelWidth panel_width) {
  align_reductions(run, constants);
  Layouts layouts(run, constants, panel_width);
  for (Nest& stage : run.stages) layouts.choose(stage);
}

}  // namespace tenloom::graph
