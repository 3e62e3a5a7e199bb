#include "autoschedule/gpu/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "arith/simplify.h"
#include "autoschedule/band.h"
#include "autoschedule/finite.h"
#include "autoschedule/gpu/costs.h"
#include "autoschedule/gpu/offers.h"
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

/// The loops' iteration count, rounded up to a power of two of at least 16. Returns nullopt if it
/// is not constant.
std::optional<int64_t> padded_length(const Loops& loops) {
  constexpr int64_t kMinLength = 16;
  const auto length = as_int(product(extents_of(loops)));
  if (!length) return std::nullopt;
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(*length, kMinLength)));
}

/// The keys outside which every logit of a tile of rows is minus infinity.
std::optional<Band> band_of_keys(const Attention& attention, int64_t tile_rows, const Expr& tile) {
  Expr logit = attention.logit;
  // Rounding and positive factors keep minus infinity.
  while (logit->dtype.is_float() && !as_choice(logit)) {
    const auto* op = logit.as<Binary>();
    const auto* factor = op ? op->b.as<FloatImm>() : nullptr;
    if (logit.as<Cast>()) {
      logit = logit.as<Cast>()->value;
    } else if (factor && factor->value > 0 && std::isfinite(factor->value) &&
               (op->op == BinaryOp::kMul || op->op == BinaryOp::kDiv)) {
      logit = op->a;
    } else {
      return std::nullopt;
    }
  }
  const MatrixProduct& output = attention.output;
  const Loop row{make_var("row"), index_constant(tile_rows)};
  Substitution point;
  Runs(output.loops[kRows], 1).add_point(point, tile * tile_rows + row.var, index_constant(0));
  arith::Facts facts;
  facts.assume_ranges({row});
  const Expr in_tile = arith::simplify(substitute(logit, point), facts);
  const Call* mask = as_choice(in_tile);
  if (!mask) return std::nullopt;
  const auto band = band_of(*mask, innermost(output.stage.reduction_loops()), {row});
  return band && band->value == Masked::kMinusInfinity ? band : std::nullopt;
}

/// The stage that checks the values, if they are the elements of one buffer.
std::optional<schedule::Nest> check_of_values(const MatrixProduct& output) {
  const Load* read = checkable_load(output.operands[kColumns][0].term);
  if (!read) return std::nullopt;
  return finiteness_check(read->buffer, output.stage);
}

/// Estimates the kernel's cycles. Returns nullopt if its tiles do not fit the device.
std::optional<double> cycles_of(const AttentionPlan& plan, const Gpu& gpu) {
  constexpr double kSoftmaxInstructions = 16;  // For each score.
  constexpr double kBarriersPerStep = 3;
  constexpr double kMaxAccumulators = 160;  // For each thread.
  const TilePlan& scores = plan.scores.plan;
  const MatrixInstruction* instruction = scores.instruction;
  const auto rows = static_cast<double>(scores.tile(kRows));
  const auto keys = static_cast<double>(scores.tile(kColumns));
  const auto depth = static_cast<double>(scores.slab);
  const auto width = static_cast<double>(plan.output.plan.tile(kColumns));
  const auto bytes = static_cast<double>(instruction ? instruction->a.bytes() : 4);
  // The four tiles get room for padding, and the threads of a row for exchanging its statistics. A
  // matrix instruction's sums later go out through the same memory.
  const double shared_bytes =
      std::max(((rows + keys + 8) * depth + (rows + width + 8) * keys) * bytes + rows * 32,
               instruction ? rows * (width + 8) * 4 : 0);
  const auto threads = static_cast<double>(scores.threads());
  const double accumulators = rows * (keys + width) / threads;
  if (shared_bytes > static_cast<double>(gpu.shared_bytes) || scores.threads() > gpu.max_threads ||
      accumulators > kMaxAccumulators)
    return std::nullopt;

  const MatrixProduct& output = plan.output.product;
  const double terms = rows * keys * (depth + width);
  const double products = instruction ? terms / instruction->rate * kSchedulers * kWarp : terms;
  const double step_bytes = keys * (depth + width) * bytes;
  // Each team reads all the keys and values from shared memory, and has helped to put them there.
  const double lines = step_bytes / kCacheLineBytes * (1 + kWarp / threads);
  // A triangle leaves half of the keys, and a band fewer.
  const double steps =
      count_runs(output.stage.reduction_loops(), scores.tile(kColumns) * (plan.check ? 2 : 1));
  const ThreadWork work{
      steps * (products + rows * keys * kSoftmaxInstructions) / threads, steps * lines,
      steps *
          (kBarriersPerStep * kBarrierCycles + (gpu.copies_asynchronously() ? 0 : kLoadCycles))};
  const double batches = count_runs(output.batches, 1);
  const double blocks = batches * count_runs(output.loops[kRows], scores.tile(kRows));
  const double traffic = batches * steps * step_bytes + blocks * rows * (depth + width) * bytes;
  return Launch{blocks, scores.threads(), work, traffic, shared_bytes}.cycles(gpu);
}

/// Writes the code of a block's threads, for a tile of rows.
class AttentionWriter {
 public:
  AttentionWriter(const Attention& attention, const AttentionPlan& plan, const Gpu& gpu,
                  Expr row_tile)
      : attention_(attention),
        plan_(plan),
        gpu_(gpu),
        output_(plan.output.product),
        threads_(cooperating_threads(plan.output.plan.threads(), 1)),
        row_tile_(std::move(row_tile)),
        key_count_(Runs(output_.stage.reduction_loops(), 1).count()),
        visited_(key_tiles_to_visit()),
        keys_{make_var("keys"), visited_.count},
        key_tile_(visited_.first + keys_.var),
        queries_tile_(new_tile("queries", plan.scores, kRows)),
        keys_tile_(new_tile("keys", plan.scores, kColumns)),
        weights_tile_(new_tile("weights", plan.output, kRows)),
        values_tile_(new_tile("values", plan.output, kColumns)),
        score_team_(Team::of({plan.scores.product,
                              plan.scores.plan,
                              threads_,
                              {row_tile_, key_tile_},
                              {{{queries_tile_}, {keys_tile_}}}})),
        output_team_(Team::of({output_,
                               plan.output.plan,
                               threads_,
                               {row_tile_, zero_},
                               {{{weights_tile_}, {values_tile_}}}})),
        row_max_(new_row_statistic("top")),
        total_(new_row_statistic("total")),
        scale_(new_row_statistic("scale")),
        exchange_(make<Buffer>("exchange", kFloat32,
                               Exprs{index_constant(plan.output.plan.tile(kRows)),
                                     index_constant(score_team_->threads_per_row())},
                               std::string(kShared))) {}

  Stmt run() const {
    const auto copy_keys = [&](const Expr& step) {
      return if_then(lt(step, keys_.extent),
                     copy_tile(plan_.scores, kColumns, keys_tile_, visited_.first + step, zero_));
    };
    // The copy of the values overlaps the first product, and that of the next keys overlaps the
    // softmax and the second product.
    const Stmt step =
        sequence({await(0), copy_tile(plan_.output, kColumns, values_tile_, zero_, key_tile_),
                  commit(), logits(), publish(row_max_), copy_keys(keys_.var + 1), commit(),
                  weights(), await(1), output_team_->multiply_in_place()});
    const Stmt sweep =
        sequence({output_team_->start({float32(0)}),
                  each_row(sequence({set(row_max_, float32(-INFINITY)), set(total_, float32(0))})),
                  copy_tile(plan_.scores, kRows, queries_tile_, row_tile_, zero_), copy_keys(zero_),
                  commit(), wrap({keys_}, step), await(0), results()});
    const Buffers buffers =
        joined({{queries_tile_.buffer(), keys_tile_.buffer(), weights_tile_.buffer(),
                 values_tile_.buffer(), exchange_, row_max_, total_, scale_},
                score_team_->registers()});
    const Stmt code = allocate(
        output_team_->registers(),
        sequence({allocate(buffers, sweep), output_team_->write_out([&](const Exprs& sums) {
                    return output_.finished(sums);
                  })}));
    return wrap({threads_}, code);
  }

 private:
  struct KeyTiles {
    Expr first, count;
  };

  KeyTiles key_tiles_to_visit() const {
    const int64_t length = plan_.output.plan.slab;
    const Expr all = arith::simplify(ceil_div(key_count_, length));
    const auto band = band_of_keys(attention_, plan_.output.plan.tile(kRows), row_tile_);
    if (!plan_.check || !band) return {zero_, all};
    const Expr may_skip = check_passes(*plan_.check);
    const Expr first = band->first ? select(may_skip, max(band->first / length, 0), 0) : zero_;
    const Expr end = band->end ? select(may_skip, min(ceil_div(band->end, length), all), all) : all;
    return {first, max(end - first, 0)};
  }

  static Expr float32(double value) { return float_constant(kFloat32, value); }
  static Expr exp_of(const Expr& x) { return call(Intrinsic::kExp, {x}); }
  /// Replaces a maximum of -inf by zero, so that the exponentials of a row that is all masked so
  /// far are zeros and not NaN.
  static Expr zero_if_masked(const Expr& row_max) {
    return select(eq(row_max, float32(-INFINITY)), float32(0), row_max);
  }

  SharedTile new_tile(const std::string& name, const PlannedProduct& planned, size_t side) const {
    TileOperand operand = planned.product.operands[side][0];
    // The weights come from registers, in which a thread has neighbouring keys.
    const bool is_weights = &planned == &plan_.output && side == kRows;
    if (is_weights) operand.is_along_depth = true;
    return {name, operand.value->dtype,    planned.plan.route_of(operand, side, gpu_),
            1,    planned.plan.tile(side), planned.plan.slab};
  }

  /// Registers for one statistic of each of the thread's rows.
  BufferRef new_row_statistic(const std::string& name) const {
    return make<Buffer>(name, kFloat32, extents_of(score_team_->own(kRows)), "local");
  }
  static Expr get(const BufferRef& statistic, const Team& team) {
    return load(statistic, point_of(team.own(kRows)));
  }
  Expr get(const BufferRef& statistic) const { return get(statistic, *score_team_); }
  Stmt set(const BufferRef& statistic, const Expr& value) const {
    return store(statistic, point_of(score_team_->own(kRows)), value);
  }
  Stmt each_row(const Stmt& body) const { return wrap(score_team_->own(kRows), body); }

  /// Copies one tile of an operand to shared memory. `side_tile` and `depth_tile` are its numbers
  /// along the operand's side and along the depth.
  Stmt copy_tile(const PlannedProduct& planned, size_t side, const SharedTile& tile,
                 const Expr& side_tile, const Expr& depth_tile) const {
    const auto& [product, plan] = planned;
    const TileOperand& operand = product.operands[side][0];
    const TileCopy copy(operand, plan.route_of(operand, side, gpu_), tile, threads_,
                        {product.loops[side], side_tile, plan.tile(side)},
                        {product.stage.reduction_loops(), depth_tile, plan.slab}, true, zero_);
    return copy.at_once();
  }

  Stmt commit() const {
    return gpu_.copies_asynchronously() ? device_statement(DeviceOp::kCommitCopies) : nullptr;
  }

  /// Waits until at most `pending` groups of copies are in flight, and then for the other threads.
  Stmt await(int64_t pending) const {
    return sequence({gpu_.copies_asynchronously()
                         ? device_statement(DeviceOp::kAwaitCopies, {index_constant(pending)})
                         : nullptr,
                     device_statement(DeviceOp::kBarrier)});
  }

  /// Stores each thread's partial statistic in shared memory, for `reduce_across_row` to combine.
  Stmt publish(const BufferRef& statistic) const {
    const Exprs indices{score_team_->position(kRows),
                        threads_.var % score_team_->threads_per_row()};
    return sequence({each_row(store(exchange_, indices, get(statistic))),
                     device_statement(DeviceOp::kBarrier)});
  }

  Stmt reduce_across_row(const BufferRef& statistic, BinaryOp op) const {
    const Loop other = unrolled("other", score_team_->threads_per_row());
    return sequence(
        {set(statistic, identity_of(op, kFloat32)),
         wrap({other},
              set(statistic, binary(op, get(statistic),
                                    load(exchange_, {score_team_->position(kRows), other.var}))))});
  }

  /// Computes the scores, and replaces them by the logits. Leaves each row's previous maximum in
  /// `scale_`, and this thread's part of the new one in `row_max_`.
  Stmt logits() const {
    Substitution point = score_team_->own_point();
    point[attention_.score] = score_team_->sum();
    const Expr is_key =
        lt(key_tile_ * plan_.output.plan.slab + score_team_->position(kColumns), key_count_);
    return sequence({score_team_->start({float32(0)}), score_team_->multiply_in_place(),
                     each_row(set(scale_, get(row_max_))),
                     score_team_->at_each_point(sequence(
                         {score_team_->set_sum(select(is_key, substitute(attention_.logit, point),
                                                      float32(-INFINITY))),
                          set(row_max_, max(get(row_max_), score_team_->sum()))}))});
  }

  /// Finishes the row maxima, rescales the totals and the sums to them, and stores the exponentials
  /// of the logits in shared memory.
  Stmt weights() const {
    const Expr row_max = zero_if_masked(get(row_max_));
    const BufferRef& tile = weights_tile_.buffer();
    const Stmt write = store(
        tile,
        weights_tile_.at(zero_, score_team_->position(kRows), score_team_->position(kColumns)),
        cast(tile->dtype, score_team_->sum()));
    const size_t dense = weights_tile_.lies_along_depth() ? kColumns : kRows;
    return sequence(
        {each_row(sequence({reduce_across_row(row_max_, BinaryOp::kMax),
                            set(scale_, exp_of(get(scale_) - row_max)),
                            set(total_, get(total_) * get(scale_))})),
         score_team_->at_each_point(
             sequence({score_team_->set_sum(exp_of(score_team_->sum() - row_max)),
                       set(total_, get(total_) + score_team_->sum())})),
         wrap(joined({score_team_->own(other_side(dense)), score_team_->own(dense)}), write),
         output_team_->at_each_point(
             output_team_->set_sum(output_team_->sum() * get(scale_, *output_team_)))});
  }

  /// Finishes the totals, rescales them and the sums from the row maximum to the formula's own
  /// shift, and replaces the sums by the outputs.
  Stmt results() const {
    Substitution row = score_team_->own_point();
    row[attention_.row_max] = get(row_max_);
    Substitution point = output_team_->own_point();
    point[attention_.row_max] = get(row_max_, *output_team_);
    point[attention_.total] = get(total_, *output_team_) * get(scale_, *output_team_);
    point[attention_.sum] = output_team_->sum() * get(scale_, *output_team_);
    // A sum of no keys is zero, whatever it would be divided by.
    return sequence({publish(total_),
                     each_row(sequence(
                         {reduce_across_row(total_, BinaryOp::kAdd),
                          set(scale_, exp_of(get(row_max_) - substitute(attention_.shift, row)))})),
                     output_team_->at_each_point(output_team_->set_sum(select(
                         lt(0, key_count_), substitute(attention_.result, point), float32(0))))});
  }

  const Attention& attention_;
  const AttentionPlan& plan_;
  const Gpu& gpu_;
  const MatrixProduct& output_;
  Expr zero_ = index_constant(0);
  Loop threads_;
  Expr row_tile_;
  Expr key_count_;
  KeyTiles visited_;
  Loop keys_;      // The loop over those tiles of keys.
  Expr key_tile_;  // The number of the current one.
  SharedTile queries_tile_, keys_tile_, weights_tile_, values_tile_;
  std::unique_ptr<Team> score_team_, output_team_;
  BufferRef row_max_, total_, scale_, exchange_;
};

}  // namespace

std::optional<AttentionPlan> plan_attention(const Attention& attention, const Gpu& gpu) {
  AttentionPlan plan{{attention.scores, {}}, {attention.output, {}}};
  const MatrixInstruction* instruction = nullptr;
  for (const MatrixInstruction* row : matrix_instructions(gpu)) {
    const auto scores = attention.scores.narrowed_for(*row);
    const auto output = attention.output.narrowed_for(*row);
    if (row->reads_shared() || !scores || !output) continue;
    plan.scores.product = *scores;
    plan.output.product = *output;
    instruction = row;
  }
  const auto depth = padded_length(attention.scores.stage.reduction_loops());
  const auto width = padded_length(attention.output.loops[kColumns]);
  const int64_t max_width = instruction ? 256 : 128;
  if (!depth || !width || *width > max_width) return std::nullopt;
  const auto check = check_of_values(attention.output);
  const double check_cycles = check ? GpuOffers::of(*check, gpu).cycles() : 0;
  std::vector<AttentionPlan> plans;
  const auto offer = [&](const std::optional<schedule::Nest>& first_check) {
    plan.check = first_check;
    if (const std::optional<double> cycles = cycles_of(plan, gpu))
      plans.emplace_back(plan).cycles = *cycles + (first_check ? check_cycles : 0);
  };
  // On an H100, tensor cores gain nothing from more than four teams, and tall teams lose under a
  // mask.
  for (const int64_t team_rows : {16, 32}) {
    for (const int64_t teams : powers_of_two_up_to(instruction ? 4 : 8)) {
      const bool may_skip =
          check && team_rows == 16 && band_of_keys(attention, team_rows * teams, make_var("tile"));
      for (const int64_t key_tile : {64, 32}) {
        plan.scores.plan = {instruction, {team_rows, key_tile}, {teams, 1}, *depth, 1};
        plan.output.plan = {instruction, {team_rows, *width}, {teams, 1}, key_tile, 1};
        offer(std::nullopt);
        if (may_skip) offer(check);
      }
    }
  }
  if (plans.empty()) return std::nullopt;
  return std::ranges::min(plans, {}, &AttentionPlan::cycles);
}

std::string explain(const AttentionPlan& plan, const Group& group) {
  const TilePlan& tiles = plan.scores.plan;
  return concat(join(group.stages(), [](const Nest& stage) { return stage.name; }),
                " run as an online softmax, in tiles of ", tiles.tile(kRows), " rows and ",
                tiles.tile(kColumns), " keys",
                tiles.instruction ? concat(", by ", tiles.instruction->name) : "",
                plan.check ? ". Masked tiles are skipped if the values are finite." : ".");
}

Stmt apply(const AttentionPlan& plan, const Attention& attention, const Gpu& gpu) {
  const MatrixProduct& output = plan.output.product;
  schedule::Schedule s(output.stage.to_stmt());
  s.reorder(vars_of(joined({output.batches, output.loops[kRows], output.loops[kColumns],
                            output.stage.reduction_loops()})));
  const auto [tile, row] =
      s.split(s.fuse(vars_of(output.loops[kRows])), index_constant(plan.output.plan.tile(kRows)));
  s.tensorize_with(row, AttentionWriter(attention, plan, gpu, tile).run());
  s.bind(s.fuse(joined({vars_of(output.batches), {tile}})), "blockIdx.x");
  return s.root();
}

}  // namespace tenloom::autoschedule
