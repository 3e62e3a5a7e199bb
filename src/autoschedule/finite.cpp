#include "autoschedule/finite.h"

#include "graph/access.h"
#include "graph/constants.h"
#include "ir/build.h"
#include "ir/loads.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

const Load* checkable_load(const Expr& factor) {
  const auto* widened = factor.as<Cast>();
  const bool widens = widened && widened->value->dtype.bits <= factor->dtype.bits;
  const auto* read = (widens ? widened->value : factor).as<Load>();
  return read && read->dtype.is_float() ? read : nullptr;
}

Nest finiteness_check(const BufferRef& buffer, const Nest& reader,
                      std::optional<BinaryOp> harmless) {
  Loops loops =
      transformed(buffer->shape, [](const Expr& extent) { return Loop{make_var("i"), extent}; });
  Expr element = load(buffer, point_of(loops));
  Exprs reads;
  for_each<Load>(reader.body, [&](const Load& read) {
    if (read.buffer == buffer) reads.emplace_back(&read);
  });
  // Only the part that is read is checked, if that is smaller. A cache of keys, for example, may be
  // far larger than the part in use.
  const bool is_one_part = reads.size() == 1 && has(unconditional_loads(reader.body), reads[0]) &&
                           reader.guards.empty() && !has_runtime_check(reads[0]);
  if (const Loops own = is_one_part ? loops_used(reader.loops, reads[0]) : loops;
      volume(extents_of(own)) < volume(buffer->shape)) {
    // The read is known to be in bounds only if no loop is empty.
    const auto is_entered = [](const Loop& loop) { return lt(0, loop.extent); };
    element = if_then_else(all_of(transformed(reader.loops, is_entered)), reads[0], 0);
    loops = own;
  }
  Expr value = cast(promote(buffer->dtype, kFloat32), element);
  if (harmless) value = operate(*harmless, value, 0);
  // `value * 0` is NaN for a NaN or an infinity, so the sum is zero only if all values are finite.
  return Constants().new_reduction(buffer->name + "_finite", BinaryOp::kAdd, {}, loops, value * 0);
}

Expr check_passes(const Nest& check) { return eq(read_of(check, {}), 0); }

std::optional<WithoutNans> without_nans(const Nest& stage) {
  constexpr double kLeastReuse = 32;  // The terms in which each operand's element must take part.
  const Combine& step = *stage.body.as<Combine>();
  const auto op = simple_operator(*step.reducer);
  const Expr& value = step.values[0];
  // The initial value must be known not to be NaN, that is, to equal itself.
  if ((op != BinaryOp::kMin && op != BinaryOp::kMax) || !value->dtype.is_float() ||
      contains<Load>(stage.init) || !stage.init.as<Store>() ||
      !is_int(eq(stage.init.as<Store>()->value, stage.init.as<Store>()->value), 1))
    return std::nullopt;
  // One operation on finite numbers may overflow, but gives no NaN.
  const Call* magnitude = as_call(value, Intrinsic::kAbs);
  const auto* term = (magnitude ? magnitude->args[0] : value).as<Binary>();
  const auto is_reused = [&](const Expr& e) {
    return e.as<Load>() &&
           kLeastReuse * volume(e.as<Load>()->buffer->shape) <= volume(extents_of(stage.loops));
  };
  if (!term || !is_reused(term->a) || !is_reused(term->b)) return std::nullopt;
  const bool only_orders =
      term->op == BinaryOp::kAdd || term->op == BinaryOp::kMin || term->op == BinaryOp::kMax;
  if (!only_orders && term->op != BinaryOp::kSub && term->op != BinaryOp::kMul) return std::nullopt;

  WithoutNans result{{}, stage};
  for (const BufferRef& operand : buffers_read(value))
    result.checks.push_back(finiteness_check(operand, stage, only_orders ? op : std::nullopt));
  result.stage.body = with(step, [&](Combine& quick) {
    quick.reducer = with(*step.reducer, [&](Reducer& r) {
      const Expr x = r.lhs[0];
      const Expr y = r.rhs[0];
      r.merge = r.result = {select(op == BinaryOp::kMin ? lt(x, y) : lt(y, x), x, y)};
      r.identity = {identity_of(*op, x->dtype)};
    });
  });
  return result;
}

}  // namespace tenloom::autoschedule
