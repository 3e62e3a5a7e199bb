// Folds, widens and compares integers so that they behave as Python's do.
#include "te/typing/numbers.h"

#include <limits>
#include <unordered_map>

#include "ir/build.h"
#include "ir/printer.h"
#include "ir/stack.h"
#include "runtime/text.h"
#include "te/tensor.h"

namespace tenloom::te::numbers {

using ir::BinaryOp;
using ir::Call;
using ir::Expr;
using ir::Exprs;
using ir::IntImm;
using ir::Intrinsic;

namespace {

__extension__ using Wide = __int128;

Wide value_of(const IntImm& number) {
  return number.dtype == kUInt64 ? Wide{static_cast<uint64_t>(number.value)} : Wide{number.value};
}

template <class T>
bool fits(Wide value) {
  return std::numeric_limits<T>::min() <= value && value <= std::numeric_limits<T>::max();
}

/// Folds +, -, * or << on two constants, in a dtype that holds the result. Null for anything else.
Expr folded_exactly(BinaryOp op, const Expr& left, const Expr& right) {
  if (!left.as<IntImm>() || !right.as<IntImm>()) return nullptr;
  const Wide a = value_of(*left.as<IntImm>());
  const Wide b = value_of(*right.as<IntImm>());
  Wide result = 0;
  bool overflows = false;
  if (op == BinaryOp::kAdd || op == BinaryOp::kSub) {
    result = op == BinaryOp::kAdd ? a + b : a - b;
  } else if (op == BinaryOp::kMul) {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (op == BinaryOp::kShiftLeft && b >= 0) {
    overflows = __builtin_mul_overflow(a, Wide{1} << (b < 65 ? b : 65), &result);
  } else {
    return nullptr;
  }
  if (overflows || !(fits<int64_t>(result) || fits<uint64_t>(result))) {
    fail(ErrorKind::kValue, left, ' ', table_of(op)[static_cast<size_t>(op)].symbol, ' ', right,
         " does not fit 64 bits");
  }
  const DType wide = fits<int64_t>(result) ? kInt64 : kUInt64;
  return ir::make<IntImm>(fits<int32_t>(result) ? kInt32 : wide, static_cast<int64_t>(result));
}

class Widener {
 public:
  Expr operator()(const Expr& e) {
    if (!e->dtype.is_integer() || e->dtype == kUInt64) return e;
    if (const auto found = done_.find(e.get()); found != done_.end()) return found->second;
    ir::descend_into(*e);
    Expr wide = restated(e);
    return done_[e.get()] = std::move(wide);
  }

 private:
  Expr restated(const Expr& e) {
    Widener& widened = *this;
    if (const auto* node = e.as<ir::Binary>())
      return graph::checked_binary(node->op, widened(node->a), widened(node->b));
    if (const auto* node = e.as<ir::Cast>(); node && node->value->dtype == kInt32)
      return widened(node->value);
    if (const Call* node = ir::as_choice(e))
      return ir::call(node->op, {node->args[0], widened(node->args[1]), widened(node->args[2])});
    if (const Call* node = ir::as_call(e, Intrinsic::kAbs))
      return ir::call(node->op, {widened(node->args[0])});
    return ir::cast(kInt64, e);
  }

  std::unordered_map<const ir::Node*, Expr> done_;
};

/// A constant `e` in the dtype of `other`, if that can hold it. Otherwise `e` itself.
Expr fitted(const Expr& e, const Expr& other) {
  if (!e.as<IntImm>() || !other->dtype.is_integer()) return e;
  const Expr converted = ir::cast(other->dtype, e);
  const auto* number = converted.as<IntImm>();
  return number && value_of(*number) == value_of(*e.as<IntImm>()) ? converted : e;
}

}  // namespace

Exprs choices(const Expr& e) {
  Exprs found;
  for (Exprs waiting = {e}; !waiting.empty();) {
    const Expr next = waiting.back();
    waiting.pop_back();
    if (const Call* choice = ir::as_choice(next))
      waiting.insert(waiting.end(), {choice->args[2], choice->args[1]});
    else
      found.push_back(next);
  }
  return found;
}

Expr unwrapped(const Expr& e) { return e.as<IntImm>() || e.as<ir::Var>() ? e : Widener()(e); }

Expr cast(DType dtype, const Expr& e) {
  const Call* choice = ir::as_choice(e);
  if (choice && e->dtype != dtype && choice->args[1]->size == 1 && choice->args[2]->size == 1) {
    return ir::call(choice->op, {choice->args[0], ir::cast(dtype, choice->args[1]),
                                 ir::cast(dtype, choice->args[2])});
  }
  return ir::cast(dtype, unwrapped(e));
}

Expr binary(BinaryOp op, Expr a, Expr b) {
  const bool is_logical = ir::is_order_free(op) && op != BinaryOp::kAdd;
  if (a->dtype == kBool && b->dtype == kBool && !is_logical) {
    a = ir::cast(kInt32, a);
    b = ir::cast(kInt32, b);
  }
  if (Expr folded = folded_exactly(op, a, b)) return folded;
  const bool is_shift = op == BinaryOp::kShiftLeft || op == BinaryOp::kShiftRight;
  if (is_shift && ir::as_int(b) >= 32) a = ir::cast(kInt64, unwrapped(a));
  return graph::checked_binary(op, a, b);
}

Expr compare(BinaryOp op, Expr a, Expr b) {
  a = fitted(a, b);
  b = fitted(b, a);
  const bool is_first_signed = !a->dtype.is_unsigned();
  const Expr& signed_side = is_first_signed ? a : b;
  const DType other_dtype = (is_first_signed ? b : a)->dtype;
  const bool is_mixed = other_dtype.is_unsigned() && signed_side->dtype.is_signed();
  if (!is_mixed || signed_side->dtype.bits > other_dtype.bits) return ir::binary(op, a, b);
  if (other_dtype != kUInt64) {
    const DType wider(kDLInt, 2 * other_dtype.bits);
    return ir::binary(op, ir::cast(wider, a), ir::cast(wider, b));
  }
  const Expr as_unsigned = ir::binary(op, a, b);
  if (op == BinaryOp::kNe || (op != BinaryOp::kEq && is_first_signed))
    return ir::operate(BinaryOp::kOr, ir::lt(signed_side, 0), as_unsigned);
  return ir::operate(BinaryOp::kAnd, ir::le(0, signed_side), as_unsigned);
}

}  // namespace tenloom::te::numbers
