#include "autoschedule/gpu/product.h"

#include <algorithm>
#include <cmath>

#include "arith/simplify.h"
#include "autoschedule/contraction.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

bool is_positive_zero(const Expr& e) {
  const auto* number = e.as<FloatImm>();
  return number ? number->value == 0 && !std::signbit(number->value) : is_int(e, 0);
}

/// If `e` only widens a value of `dtype`, perhaps under conditions, returns that value. Otherwise
/// returns null.
Expr narrowed(const Expr& e, DType dtype) {
  if (is_positive_zero(e)) return constant(dtype, 0);
  if (const auto* conversion = e.as<Cast>())
    return conversion->value->dtype == dtype ? conversion->value : nullptr;
  const Call* choice = as_call(e, Intrinsic::kIfThenElse);
  const Expr first = choice ? narrowed(choice->args[1], dtype) : nullptr;
  const Expr second = first ? narrowed(choice->args[2], dtype) : nullptr;
  return second ? if_then_else(choice->args[0], first, second) : nullptr;
}

/// For each side, the spatial loops that only its operands use, given one loop of each side.
/// Returns nullopt if a side has no operand.
std::optional<BySide<Loops>> sides_for(const Nest& stage, const Loop& row, const Loop& column) {
  const Operands found = operands_of(stage, column.var, row.var);
  if (found.rows.empty() || found.columns.empty()) return std::nullopt;
  BySide<Loops> sides;
  for (const Loop& loop : stage.spatial_loops()) {
    const auto is_in = [&](const Exprs& side) {
      return std::ranges::any_of(side, [&](const Expr& e) { return uses(e, loop.var); });
    };
    const bool in_rows = is_in(found.rows);
    if (in_rows != is_in(found.columns)) sides[in_rows ? kRows : kColumns].push_back(loop);
  }
  return sides;
}

/// Chooses the rows and the columns, with the last spatial loop among the columns. Returns nullopt
/// unless the stage is a contraction.
std::optional<BySide<Loops>> sides_of(const Nest& stage) {
  if (!stage.body.as<Combine>() || !is_schedulable(stage) || !stage.is_rectangular() ||
      has_runtime_check(stage.body))
    return std::nullopt;
  const Loops spatial = nontrivial(stage.spatial_loops());
  if (spatial.empty()) return std::nullopt;
  for (size_t row = spatial.size() - 1; row-- > 0;) {
    if (auto sides = sides_for(stage, spatial[row], spatial.back())) return sides;
  }
  return std::nullopt;
}

}  // namespace

TileOperand TileOperand::of(const Expr& term, const Expr& value, const Loops& side_loops,
                            const Nest& stage) {
  TileOperand operand{term, value, false, 1, nullptr, bool_constant(true)};
  Expr inner = value;
  while (const Call* choice = as_call(inner, Intrinsic::kIfThenElse)) {
    if (choice->args[0]->is_volatile || !is_positive_zero(choice->args[2])) break;
    operand.condition = operand.condition & choice->args[0];
    inner = Expr(choice->args[1]);
  }
  if (inner.as<Load>() &&
      !flat_index(*inner.as<Load>()->buffer, inner.as<Load>()->indices)->is_volatile)
    operand.copied = inner.as<Load>();

  const Load* largest = largest_read(value);
  if (!largest) return operand;
  const Access access = reads_in(largest, stage)[0];
  const Loops steps = nontrivial(stage.reduction_loops());
  const Loop side = nontrivial(side_loops).back();
  // A sliding window is contiguous in both directions. Its side is preferred, as the longer one.
  operand.is_along_depth =
      !steps.empty() && access.has_stride(steps.back().var, 1) && !access.has_stride(side.var, 1);
  const Loop& dense = operand.is_along_depth ? steps.back() : side;
  const auto line = access.address.linear_in(dense.var);
  if (!line || line->slope != 1 || uses(operand.condition, dense.var)) return operand;
  const auto is_aligned = [&](int64_t run) {
    return line->rest.divide(run).remainder == 0 && arith::can_prove(eq(dense.extent % run, 0));
  };
  operand.run = gpu::kVectorBytes / std::max(largest->dtype.bytes(), value->dtype.bytes());
  while (!is_aligned(operand.run)) operand.run /= 2;
  return operand;
}

std::optional<graph::Epilogue> plain_epilogue(const graph::Group& group, const Nest& sum) {
  auto epilogue = group.epilogue(sum);
  if (!epilogue || epilogue->keeps_result || !is_schedulable(epilogue->stage) ||
      has_runtime_check(epilogue->code))
    return std::nullopt;
  return epilogue;
}

std::optional<MatrixProduct> MatrixProduct::with_sides(const Nest& stage,
                                                       const BySide<Loops>& sides) {
  const Operands found = operands_of(stage, nontrivial(sides[kColumns]).back().var,
                                     nontrivial(sides[kRows]).back().var);
  MatrixProduct product{stage, std::nullopt, nullptr, stage.spatial_loops(), sides, {}};
  for (const size_t side : {kRows, kColumns}) {
    std::erase_if(product.batches,
                  [&](const Loop& loop) { return has(vars_of(sides[side]), loop.var); });
    for (const Expr& term : side == kRows ? found.rows : found.columns) {
      if (uses_any(term, sides[other_side(side)])) return std::nullopt;
      product.operands[side].push_back(TileOperand::of(term, term, sides[side], stage));
    }
    if (product.operands[side].empty()) return std::nullopt;
  }
  return product;
}

std::optional<MatrixProduct> MatrixProduct::of(const Nest& stage, const Nest* consumer) {
  constexpr double kMinSide = 8;
  constexpr double kMinDepth = 4;
  const auto sides = sides_of(stage);
  if (!sides || volume(extents_of((*sides)[kRows])) < kMinSide ||
      volume(extents_of((*sides)[kColumns])) < kMinSide ||
      volume(extents_of(stage.reduction_loops())) < kMinDepth)
    return std::nullopt;
  std::optional<MatrixProduct> product = with_sides(stage, *sides);
  if (!product || !consumer) return product;
  product->consumer = *consumer;
  product->epilogue = as_epilogue(*consumer, stage);
  return product->epilogue ? product : std::nullopt;
}

std::optional<MatrixProduct> MatrixProduct::of_merged(const Nest& sum, const Nest* consumer) {
  const Nest stage = as_contraction(sum);
  if (!sides_of(stage)) return std::nullopt;
  schedule::Schedule s(stage.to_stmt());
  merge_loops(s, stage.name, consumer ? as_epilogue(*consumer, stage) : nullptr);
  return of(s.nest(stage.name), consumer);
}

Stmt MatrixProduct::finished(const Exprs& sums) const {
  if (epilogue) {
    return rewrite<Load>(epilogue, [&](const Load& read) {
      return read.buffer == step().buffers[0] ? sums[0] : nullptr;
    });
  }
  Stmts stores;
  for (size_t i = 0; i < sums.size(); ++i)
    stores.push_back(store(step().buffers[i], step().indices, sums[i]));
  return sequence(stores);
}

bool MatrixProduct::is_bilinear() const {
  if (simple_operator(*step().reducer) != BinaryOp::kAdd) return false;
  const Expr& row = operands[kRows][0].term;
  const Expr& column = operands[kColumns][0].term;
  const Binary* times = as_binary(step().values[0], BinaryOp::kMul);
  return times && ((same(times->a, row) && same(times->b, column)) ||
                   (same(times->a, column) && same(times->b, row)));
}

std::optional<MatrixProduct> MatrixProduct::narrowed_for(
    const MatrixInstruction& instruction) const {
  if (!is_bilinear() || step().buffers[0]->dtype != instruction.sum) return std::nullopt;
  MatrixProduct narrow = *this;
  for (const size_t side : {kRows, kColumns}) {
    const Expr& term = operands[side][0].term;
    const Expr value = narrowed(term, side == kRows ? instruction.a : instruction.b);
    if (!value) return std::nullopt;
    narrow.operands[side] = {TileOperand::of(term, value, loops[side], stage)};
  }
  return narrow;
}

}  // namespace tenloom::autoschedule
