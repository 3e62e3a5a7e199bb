#include "autoschedule/gpu/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "arith/simplify.h"
#include "autoschedule/gpu/costs.h"
#include "autoschedule/gpu/teams.h"
#include "autoschedule/gpu/threads.h"
#include "graph/access.h"
#include "ir/attributes.h"
#include "ir/device_calls.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

std::optional<int64_t> padded_length(const Loops& loops) {
  constexpr int64_t kShortest = 16;
  const auto length = as_int(product(extents_of(loops)));
  return length ? std::optional<int64_t>(std::bit_ceil<uint64_t>(std::max(*length, kShortest)))
                : std::nullopt;
}

/// Nothing unless the tiles fit the device.
std::optional<double> cycles_of(const AttentionPlan& plan, const Gpu& gpu) {
  constexpr double kSoftmaxInstructions = 16;  // For each score.
  constexpr double kBarriersOfAStep = 3;
  const TilePlan& scores = plan.scores.plan;
  const MatrixInstruction* instruction = scores.instruction;
  const auto rows = static_cast<double>(scores.tile(kRows));
  const auto keys = static_cast<double>(scores.tile(kColumns));
  const auto depth = static_cast<double>(scores.slab);
  const auto width = static_cast<double>(plan.mix.plan.tile(kColumns));
  const auto bytes = static_cast<double>(instruction ? instruction->a.bytes() : 4);
  // With room for padding, and for the figures of each thread's rows.
  const double shared_bytes =
      std::max(((rows + keys + 8) * depth + (rows + width + 8) * keys) * bytes + rows * 32,
               instruction ? rows * (width + 8) * 4 : 0);
  if (shared_bytes > static_cast<double>(gpu.shared_bytes) || scores.threads() > gpu.max_threads)
    return std::nullopt;

  const MatrixProduct& mix = plan.mix.product;
  const auto threads = static_cast<double>(scores.threads());
  const double terms = rows * keys * (depth + width);
  const double products = instruction ? terms / instruction->rate * kSchedulers * kWarp : terms;
  const double step_bytes = keys * (depth + width) * bytes;
  // Each team reads all the keys and values from shared memory, and has helped to put them there.
  const double lines = step_bytes / kCacheLineBytes * (1 + kWarp / threads);
  const double steps = count_runs(mix.stage.reduction_loops(), scores.tile(kColumns));
  const ThreadWork work{
      steps * (products + rows * keys * kSoftmaxInstructions) / threads, steps * lines,
      steps *
          (kBarriersOfAStep * kBarrierCycles + (gpu.copies_asynchronously() ? 0 : kLoadCycles))};
  const double batches = count_runs(mix.batches, 1);
  const double blocks = batches * count_runs(mix.loops[kRows], scores.tile(kRows));
  const double traffic = batches * steps * step_bytes + blocks * rows * (depth + width) * bytes;
  return Launch{blocks, scores.threads(), work, traffic, shared_bytes}.cycles(gpu);
}

/// The code of one block's threads, for a tile of rows.
class Writer {
 public:
  Writer(const Attention& attention, const AttentionPlan& plan, const Gpu& gpu, Expr row_tile)
      : attention_(attention),
        plan_(plan),
        gpu_(gpu),
        mix_(plan.mix.product),
        threads_(cooperating_threads(plan.mix.plan.threads(), 1)),
        row_tile_(std::move(row_tile)),
        key_count_(Runs(mix_.stage.reduction_loops(), 1).count()),
        keys_{make_var("keys"), arith::simplify(ceil_div(key_count_, plan.mix.plan.slab))},
        queries_tile_(new_tile("queries", plan.scores, kRows)),
        keys_tile_(new_tile("keys", plan.scores, kColumns)),
        weights_tile_(new_tile("weights", plan.mix, kRows)),
        values_tile_(new_tile("values", plan.mix, kColumns)),
        scoring_(Team::of({plan.scores.product,
                           plan.scores.plan,
                           threads_,
                           {row_tile_, keys_.var},
                           {{{queries_tile_}, {keys_tile_}}}})),
        mixing_(Team::of({mix_,
                          plan.mix.plan,
                          threads_,
                          {row_tile_, zero_},
                          {{{weights_tile_}, {values_tile_}}}})),
        top_(new_figure("top")),
        total_(new_figure("total")),
        scale_(new_figure("scale")),
        exchange_(make<Buffer>("exchange", kFloat32,
                               Exprs{index_constant(plan.mix.plan.tile(kRows)),
                                     index_constant(scoring_->threads_in_a_row())},
                               std::string(kShared))) {}

  Stmt run() const {
    const auto bring_keys = [&](const Expr& tile) {
      return if_then(lt(tile, keys_.extent),
                     bring(plan_.scores, kColumns, keys_tile_, tile, zero_));
    };
    const Stmt step =
        sequence({await(0), bring(plan_.mix, kColumns, values_tile_, zero_, keys_.var), commit(),
                  logits(), share(top_), bring_keys(keys_.var + 1), commit(), weights(), await(1),
                  mixing_->multiply_in_place()});
    const Stmt sweep =
        sequence({mixing_->start({real(0)}),
                  each_row(sequence({set(top_, real(-INFINITY)), set(total_, real(0))})),
                  bring(plan_.scores, kRows, queries_tile_, row_tile_, zero_), bring_keys(zero_),
                  commit(), wrap({keys_}, step), await(0), results()});
    const Buffers buffers =
        joined({{queries_tile_.buffer(), keys_tile_.buffer(), weights_tile_.buffer(),
                 values_tile_.buffer(), exchange_, top_, total_, scale_},
                scoring_->registers()});
    const Stmt code = allocate(
        mixing_->registers(),
        sequence({allocate(buffers, sweep),
                  mixing_->write_out([&](const Exprs& sums) { return mix_.finished(sums); })}));
    return wrap({threads_}, code);
  }

 private:
  static Expr real(double value) { return float_constant(kFloat32, value); }
  static Expr exp_of(const Expr& x) { return call(Intrinsic::kExp, {x}); }
  /// While a row is all masked, its powers are zeros and not NaN.
  static Expr usable(const Expr& top) { return select(eq(top, real(-INFINITY)), real(0), top); }

  SharedTile new_tile(const std::string& name, const PlannedProduct& planned, size_t side) const {
    TileOperand operand = planned.product.operands[side][0];
    // The weights come from registers, in which a thread has neighbouring keys.
    operand.is_along_depth |= &planned == &plan_.mix && side == kRows;
    return {name, operand.value->dtype,    planned.plan.route_of(operand, side, gpu_),
            1,    planned.plan.tile(side), planned.plan.slab};
  }

  BufferRef new_figure(const std::string& name) const {
    return make<Buffer>(name, kFloat32, extents_of(scoring_->own(kRows)), "local");
  }
  static Expr get(const BufferRef& figure, const Team& team) {
    return load(figure, point_of(team.own(kRows)));
  }
  Expr get(const BufferRef& figure) const { return get(figure, *scoring_); }
  Stmt set(const BufferRef& figure, const Expr& value) const {
    return store(figure, point_of(scoring_->own(kRows)), value);
  }
  Stmt each_row(const Stmt& body) const { return wrap(scoring_->own(kRows), body); }

  Stmt bring(const PlannedProduct& planned, size_t side, const SharedTile& tile, const Expr& across,
             const Expr& down) const {
    const auto& [product, plan] = planned;
    const TileOperand& operand = product.operands[side][0];
    const TileCopy copy(operand, plan.route_of(operand, side, gpu_), tile, threads_,
                        {product.loops[side], across, plan.tile(side)},
                        {product.stage.reduction_loops(), down, plan.slab}, true, zero_);
    return copy.at_once();
  }

  Stmt commit() const {
    return gpu_.copies_asynchronously() ? device_statement(DeviceOp::kCommitCopies) : nullptr;
  }

  Stmt await(int64_t pending) const {
    return sequence({gpu_.copies_asynchronously()
                         ? device_statement(DeviceOp::kAwaitCopies, {index_constant(pending)})
                         : nullptr,
                     device_statement(DeviceOp::kBarrier)});
  }

  /// Offers each thread's figure to the others of its row, which `across_row` then combines.
  Stmt share(const BufferRef& figure) const {
    const Exprs place{scoring_->position(kRows), threads_.var % scoring_->threads_in_a_row()};
    return sequence(
        {each_row(store(exchange_, place, get(figure))), device_statement(DeviceOp::kBarrier)});
  }

  Stmt across_row(const BufferRef& figure, BinaryOp op) const {
    const Loop other = unrolled("other", scoring_->threads_in_a_row());
    return sequence(
        {set(figure, identity_of(op, kFloat32)),
         wrap({other},
              set(figure, binary(op, get(figure),
                                 load(exchange_, {scoring_->position(kRows), other.var}))))});
  }

  /// Leaves them in place of the scores, the old top in `scale_`, and this thread's own in `top_`.
  Stmt logits() const {
    Substitution point = scoring_->own_point();
    point[attention_.score] = scoring_->sum();
    const Expr is_key =
        lt(keys_.var * plan_.mix.plan.slab + scoring_->position(kColumns), key_count_);
    return sequence({scoring_->start({real(0)}), scoring_->multiply_in_place(),
                     each_row(set(scale_, get(top_))),
                     scoring_->at_each_point(sequence(
                         {scoring_->set_sum(
                              select(is_key, substitute(attention_.logit, point), real(-INFINITY))),
                          set(top_, max(get(top_), scoring_->sum()))}))});
  }

  Stmt weights() const {
    const Expr top = usable(get(top_));
    const BufferRef& tile = weights_tile_.buffer();
    const Stmt write = store(
        tile, weights_tile_.at(zero_, scoring_->position(kRows), scoring_->position(kColumns)),
        cast(tile->dtype, scoring_->sum()));
    const size_t dense = weights_tile_.lies_along_depth() ? kColumns : kRows;
    return sequence(
        {each_row(
             sequence({across_row(top_, BinaryOp::kMax), set(scale_, exp_of(get(scale_) - top)),
                       set(total_, get(total_) * get(scale_))})),
         scoring_->at_each_point(sequence({scoring_->set_sum(exp_of(scoring_->sum() - top)),
                                           set(total_, get(total_) + scoring_->sum())})),
         wrap(joined({scoring_->own(1 - dense), scoring_->own(dense)}), write),
         mixing_->at_each_point(mixing_->set_sum(mixing_->sum() * get(scale_, *mixing_)))});
  }

  Stmt results() const {
    Substitution row = scoring_->own_point();
    row[attention_.top] = get(top_);
    Substitution point = mixing_->own_point();
    point[attention_.top] = get(top_, *mixing_);
    point[attention_.total] = get(total_, *mixing_) * get(scale_, *mixing_);
    point[attention_.sum] = mixing_->sum() * get(scale_, *mixing_);
    // A sum of no keys is zero, whatever it would be divided by.
    return sequence(
        {share(total_),
         each_row(sequence({across_row(total_, BinaryOp::kAdd),
                            set(scale_, exp_of(get(top_) - substitute(attention_.shift, row)))})),
         mixing_->at_each_point(mixing_->set_sum(
             select(lt(0, key_count_), substitute(attention_.result, point), real(0))))});
  }

  const Attention& attention_;
  const AttentionPlan& plan_;
  const Gpu& gpu_;
  const MatrixProduct& mix_;
  Expr zero_ = index_constant(0);
  Loop threads_;
  Expr row_tile_;
  Expr key_count_;
  Loop keys_;  // Over their tiles.
  SharedTile queries_tile_, keys_tile_, weights_tile_, values_tile_;
  std::unique_ptr<Team> scoring_, mixing_;
  BufferRef top_, total_, scale_, exchange_;
};

}  // namespace

std::optional<AttentionPlan> plan_attention(const Attention& attention, const Gpu& gpu) {
  constexpr int64_t kTeamRows = 16;
  AttentionPlan plan{{attention.scores, {}}, {attention.mix, {}}};
  const MatrixInstruction* instruction = nullptr;
  for (const MatrixInstruction* row : matrix_instructions(gpu)) {
    const auto scores = attention.scores.narrowed_for(*row);
    const auto mix = attention.mix.narrowed_for(*row);
    if (row->reads_shared() || !scores || !mix) continue;
    std::tie(plan.scores.product, plan.mix.product, instruction) = std::tuple(*scores, *mix, row);
  }
  const auto depth = padded_length(attention.scores.stage.reduction_loops());
  const auto width = padded_length(attention.mix.loops[kColumns]);
  if (!depth || !width || *width > (instruction ? 256 : 128)) return std::nullopt;
  std::optional<AttentionPlan> best;
  for (const int64_t teams : {4, 2, 1}) {
    for (const int64_t key_tile : {64, 32}) {
      plan.scores.plan = {instruction, {kTeamRows, key_tile}, {teams, 1}, *depth, 1};
      plan.mix.plan = {instruction, {kTeamRows, *width}, {teams, 1}, key_tile, 1};
      const std::optional<double> cycles = cycles_of(plan, gpu);
      if (!cycles || (best && best->cycles <= *cycles)) continue;
      plan.cycles = *cycles;
      best = plan;
    }
  }
  return best;
}

std::string explain(const AttentionPlan& plan, const Group& group) {
  const TilePlan& tiles = plan.scores.plan;
  return concat(join(group.stages(), [](const Nest& stage) { return stage.name; }),
                " run as an online softmax, in tiles of ", tiles.tile(kRows), " rows and ",
                tiles.tile(kColumns), " keys",
                tiles.instruction ? concat(", by ", tiles.instruction->name) : "", '.');
}

Stmt apply(const AttentionPlan& plan, const Attention& attention, const Gpu& gpu) {
  const MatrixProduct& mix = plan.mix.product;
  schedule::Schedule s(mix.stage.to_stmt());
  s.reorder(vars_of(
      joined({mix.batches, mix.loops[kRows], mix.loops[kColumns], mix.stage.reduction_loops()})));
  const auto [tile, row] =
      s.split(s.fuse(vars_of(mix.loops[kRows])), index_constant(plan.mix.plan.tile(kRows)));
  s.tensorize_with(row, Writer(attention, plan, gpu, tile).run());
  s.bind(s.fuse(joined({vars_of(mix.batches), {tile}})), "blockIdx.x");
  return s.root();
}

}  // namespace tenloom::autoschedule
