#include "autoschedule/gpu/product.h"

#include <algorithm>
#include <cmath>

#include "arith/simplify.h"
#include "autoschedule/contraction.h"
#include "autoschedule/stage.h"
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

/// The value of `dtype` that `e` only widens, or null.
Expr narrowed(const Expr& e, DType dtype) {
  if (is_positive_zero(e)) return constant(dtype, 0);
  if (const auto* conversion = e.as<Cast>())
    return conversion->value->dtype == dtype ? conversion->value : nullptr;
  const Call* choice = as_call(e, Intrinsic::kIfThenElse);
  const Expr first = choice ? narrowed(choice->args[1], dtype) : nullptr;
  const Expr second = first ? narrowed(choice->args[2], dtype) : nullptr;
  return second ? if_then_else(choice->args[0], first, second) : nullptr;
}

/// Fuses neighbouring loops that walk through memory as one, which makes their runs longer.
void merge_neighbours(Nest& stage, Stmt& epilogue) {
  for (size_t i = stage.loops.size(); i-- > 1;) {
    const Loop outer = stage.loops[i - 1];
    const Loop inner = stage.loops[i];
    if (stage.reduces(outer.var) != stage.reduces(inner.var) || is_int(outer.extent, 1) ||
        !is_constant(inner.extent) ||
        !runs_on(substitute(sequence({stage.init, stage.body, epilogue}),
                            unit_loops_at_zero(stage.loops)),
                 outer, inner))
      continue;
    stage.loops[i - 1].extent = outer.extent * inner.extent;
    stage.loops.erase(stage.loops.begin() + static_cast<ptrdiff_t>(i));
    std::erase(stage.reduction, inner.var);
    const Substitution digits{{outer.var, outer.var / inner.extent},
                              {inner.var, outer.var % inner.extent}};
    for (Stmt* code : {&stage.init, &stage.body, &epilogue}) {
      if (*code) *code = substitute(*code, digits);
    }
  }
}

/// Says whether both sides have operands.
bool sort_loops(MatrixProduct& product, const Loop& row, const Loop& column) {
  const Operands found = operands_of(product.stage, column.var, row.var);
  if (found.rows.empty() || found.columns.empty()) return false;
  for (const Loop& loop : product.stage.spatial_loops()) {
    const auto is_in = [&](const Exprs& side) {
      return std::ranges::any_of(side, [&](const Expr& e) { return uses(e, loop.var); });
    };
    const bool in_rows = is_in(found.rows);
    (in_rows == is_in(found.columns) ? product.batches : product.loops[in_rows ? kRows : kColumns])
        .push_back(loop);
  }
  for (const size_t side : {kRows, kColumns}) {
    product.operands[side] =
        transformed(side == kRows ? found.rows : found.columns, [&](const Expr& term) {
          return TileOperand::of(term, term, product.loops[side], product.stage);
        });
  }
  return true;
}

}  // namespace

TileOperand TileOperand::of(const Expr& term, const Expr& value, const Loops& across,
                            const Nest& stage) {
  TileOperand operand{term, value, false, 1, nullptr, bool_constant(true)};
  Expr inner = value;
  for (const Call* choice = nullptr; (choice = as_call(inner, Intrinsic::kIfThenElse)) &&
                                     !choice->args[0]->is_volatile &&
                                     is_positive_zero(choice->args[2]);) {
    operand.condition = operand.condition & choice->args[0];
    inner = Expr(choice->args[1]);
  }
  if (inner.as<Load>() &&
      !flat_index(*inner.as<Load>()->buffer, inner.as<Load>()->indices)->is_volatile)
    operand.copied = inner.as<Load>();

  const Load* largest = largest_read(value, [](const Load&) { return true; });
  if (!largest) return operand;
  const Access access = reads_in(largest, stage)[0];
  const Loops steps = nontrivial(stage.reduction_loops());
  const Loop side = nontrivial(across).back();
  // A window is dense both ways, and its side is the longer.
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

std::optional<MatrixProduct> MatrixProduct::of(Nest stage, Stmt epilogue) {
  constexpr double kFewest = 8;  // Rows, columns or steps.
  if (!stage.body.as<Combine>() || !is_usual(stage) || !stage.is_rectangular() ||
      contains<StringImm>(stage.body))
    return std::nullopt;
  merge_neighbours(stage, epilogue);
  const Loops spatial = nontrivial(stage.spatial_loops());
  MatrixProduct product{std::move(stage), std::move(epilogue), {}, {}, {}};
  if (spatial.size() < 2 ||
      std::none_of(spatial.rbegin() + 1, spatial.rend(),
                   [&](const Loop& row) { return sort_loops(product, row, spatial.back()); }))
    return std::nullopt;
  const double least = std::min({volume(extents_of(product.loops[kRows])),
                                 volume(extents_of(product.loops[kColumns])),
                                 2 * volume(extents_of(product.stage.reduction_loops()))});
  return least < kFewest ? std::nullopt : std::optional(std::move(product));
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
