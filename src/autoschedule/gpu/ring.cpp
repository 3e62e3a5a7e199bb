#include "autoschedule/gpu/ring.h"

#include <algorithm>

#include "autoschedule/gpu/costs.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/device_calls.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::autoschedule {

using namespace ir;

SharedTile::SharedTile(const std::string& name, DType dtype, const Route& route, int64_t stages,
                       int64_t length, int64_t depth)
    : route_(route) {
  const int64_t fast = route.lies_along_depth ? depth : length;
  const int64_t slow = route.lies_along_depth ? length : depth;
  line_ = route.padding > 0 ? fast : std::min(fast, kCacheLineBytes / dtype.bytes());
  const std::array shape{stages, fast / line_, slow, line_ + route.padding};
  buffer_ = make<Buffer>(name + "_shared", dtype, transformed(shape, index_constant),
                         std::string(kShared));
}

Exprs SharedTile::at(const Expr& stage, const Expr& position, const Expr& step) const {
  const Expr& fast = route_.lies_along_depth ? step : position;
  const Expr& slow = route_.lies_along_depth ? position : step;
  if (route_.padding > 0) return {stage, index_constant(0), slow, fast};
  // The swizzle XORs a vector's position in its line with the line's number. The same vector of
  // eight consecutive lines then lies in eight different sets of banks.
  const int64_t vector = gpu::kVectorBytes / buffer_->dtype.bytes();
  const int64_t lines_in_banks = kCacheLineBytes / (line_ * buffer_->dtype.bytes());
  const Expr key = slow / lines_in_banks % (line_ / vector);
  return {stage, fast / line_, slow, ((fast % line_ / vector) ^ key) * vector + fast % vector};
}

Expr SharedTile::address(const Expr& stage, const Expr& position, const Expr& step,
                         bool writes) const {
  return element_address(buffer_, at(stage, position, step), writes);
}

int64_t SharedTile::panel_bytes() const {
  const Expr& lines = buffer_->shape[2];
  return as_int(lines).value_or(0) * kCacheLineBytes;
}

TileCopy::TileCopy(const TileOperand& operand, const Route& route, const SharedTile& tile,
                   const Loop& threads, Span side_span, Span depth_span, bool zero_fills,
                   const Expr& stage) {
  const Span& fast = operand.is_along_depth ? depth_span : side_span;
  const Span& slow = operand.is_along_depth ? side_span : depth_span;
  const int64_t runs_per_line = fast.length / route.run;
  const int64_t count = runs_per_line * slow.length;
  iteration_ = {make_var("turn"), ceil_div(index_constant(count), threads.extent),
                LoopKind::kUnrolled};
  const Expr copy = iteration_.var * threads.extent + threads.var;
  // In a copy that transposes, a warp takes one 32-byte sector from each of several lines, so that
  // its stores fall in different banks.
  const bool transposes = route.lies_along_depth != operand.is_along_depth;
  const int64_t sector = std::max<int64_t>(32 / (route.run * operand.value->dtype.bytes()), 1);
  const int64_t adjacent_runs = transposes ? std::min(runs_per_line, sector) : runs_per_line;
  const Expr run = copy % adjacent_runs + copy / (adjacent_runs * slow.length) * adjacent_runs;
  const Expr line = copy / adjacent_runs % slow.length;

  const Expr zero = index_constant(0);
  const Runs runs(fast.loops, route.run);
  const Runs lines(slow.loops, 1);
  const Loop lane = runs.new_lane();
  const Expr own_run = fast.tile * runs_per_line + run;
  const Expr own_line = slow.tile * slow.length + line;
  const auto point = [&](const Expr& in_run, bool clamps) {
    Substitution values;
    runs.add_point(values, own_run, in_run, clamps);
    lines.add_point(values, own_line, zero, clamps);
    return values;
  };
  const auto shared_indices = [&](const Expr& in_run) {
    const Expr along = run * route.run + in_run;
    return operand.is_along_depth ? tile.at(stage, line, along) : tile.at(stage, along, line);
  };
  const Expr has_run = runs.has_point(own_run, zero);
  const Expr has_line = lines.has_point(own_line, zero);
  if (route.is_asynchronous) {
    const Expr from = element_address(operand.copied->buffer, operand.copied->indices, false);
    start_ = if_then(
        lt(copy, count),
        substitute(device_statement(DeviceOp::kCopyAsync,
                                    {element_address(tile.buffer(), shared_indices(zero), true),
                                     from, index_constant(route.run * operand.value->dtype.bytes()),
                                     has_run & has_line & operand.condition}),
                   point(zero, false)));
    return;
  }
  registers_ = make<Buffer>(tile.buffer()->name + "_next", operand.value->dtype,
                            Exprs{iteration_.extent, lane.extent}, "local");
  const Exprs own{iteration_.var, lane.var};
  Expr fetched = ir::load(registers_, own);
  if (zero_fills) fetched = select(operand.is_along_depth ? has_run : has_line, fetched, 0);
  const auto each = [&](const Stmt& body) { return if_then(lt(copy, count), wrap({lane}, body)); };
  start_ = each(store(registers_, own, substitute(operand.value, point(lane.var, true))));
  finish_ = wrap({iteration_}, each(store(tile.buffer(), shared_indices(lane.var), fetched)));
}

Stmt TileCopy::load() const { return registers_ ? wrap({iteration_}, start_) : nullptr; }

Stmt TileCopy::start(const Expr& part, int64_t parts) const {
  return registers_ ? nullptr
                    : wrap({iteration_},
                           if_then(eq(iteration_.var * parts / iteration_.extent, part), start_));
}

Stmt TileCopy::at_once() const {
  return registers_ ? allocate({registers_}, sequence({load(), finish_}))
                    : start(index_constant(0), 1);
}

Ring::Ring(const PlannedProduct& planned, const Gpu& gpu, const Loop& threads,
           const BySide<Expr>& tiles, const Expr& first_slab, Expr slabs)
    : plan_(planned.plan), slabs_(std::move(slabs)) {
  const MatrixProduct& product = planned.product;
  for (const size_t side : {kRows, kColumns}) {
    for (const TileOperand& operand : product.operands[side]) {
      const Route route = plan_.route_of(operand, side, gpu);
      const Buffers sources = buffers_read(operand.value);
      const SharedTile& tile = tiles_[side].emplace_back(
          sources.empty() ? product.stage.name : sources[0]->name, operand.value->dtype, route,
          plan_.stages, plan_.tile(side), plan_.slab);
      const TileCopy& copy = copies_.emplace_back(
          operand, route, tile, threads, Span{product.loops[side], tiles[side], plan_.tile(side)},
          Span{product.stage.reduction_loops(), first_slab + slab_, plan_.slab},
          product.is_bilinear(), stage_of(slab_));
      buffers_.push_back(tile.buffer());
      if (copy.registers()) buffers_.push_back(copy.registers());
      is_asynchronous_ |= route.is_asynchronous;
    }
  }
}

Stmt Ring::of_slab(const Expr& slab, const Stmts& code) const {
  return if_then(lt(slab, slabs_), substitute(sequence(code), {{slab_, slab}}));
}

Stmt Ring::fill() const {
  const Loop early = unrolled("early", plan_.lookahead());
  return wrap({early}, copy_slab(early.var));
}

Stmt Ring::copy_slab(const Expr& slab) const {
  return sequence({load(slab), start(slab, index_constant(0), 1), finish(slab)});
}

Stmt Ring::load(const Expr& slab) const {
  return of_slab(slab, transformed(copies_, [](const TileCopy& copy) { return copy.load(); }));
}

Stmt Ring::start(const Expr& slab, const Expr& part, int64_t parts) const {
  return of_slab(
      slab, transformed(copies_, [&](const TileCopy& copy) { return copy.start(part, parts); }));
}

Stmt Ring::finish(const Expr& slab) const {
  // Even an empty group is committed, so that `await` always leaves the same number pending.
  return sequence(
      {of_slab(slab, transformed(copies_, [](const TileCopy& copy) { return copy.finish(); })),
       is_asynchronous_ ? device_statement(DeviceOp::kCommitCopies) : nullptr});
}

Stmt Ring::await() const {
  return sequence({is_asynchronous_ ? device_statement(DeviceOp::kAwaitCopies,
                                                       {index_constant(plan_.lookahead() - 1)})
                                    : nullptr,
                   plan_.reads_shared() ? device_statement(DeviceOp::kPublishShared) : nullptr,
                   device_statement(DeviceOp::kBarrier)});
}

}  // namespace tenloom::autoschedule
