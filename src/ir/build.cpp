// The builders' type promotion, operand checks and folding of neutral operands.
#include "ir/build.h"

#include "ir/compare.h"
#include "ir/dots.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

DType promote_elements(DType a, DType b) {
  if (a == b) return a;
  if (a.is_float() != b.is_float()) return a.is_float() ? a : b;
  if (a.is_bool() || b.is_bool()) return a.is_bool() ? b : a;
  if (a.is_index() || b.is_index()) return kIndex;
  if (a.bits != b.bits) return a.bits > b.bits ? a : b;
  if (a.is_float()) return kFloat32;
  return a.is_unsigned() ? a : b;
}

/// The operator that `op` stands for on operands of `dtype`. Throws if there is none.
BinaryOp resolve(BinaryOp op, DType dtype) {
  using enum BinaryOp;
  const bool is_bitwise = op == kAnd || op == kOr || op == kXor;
  if (is_comparison(op)) return op;
  if (dtype.is_bool()) {
    if (op == kAdd || op == kMax) return kOr;
    if (op == kMul || op == kMin) return kAnd;
    if (is_bitwise) return op;
    fail(ErrorKind::kType, "'", info(op).symbol, "' is not defined on bool: cast to an integer");
  }
  const bool rounds = op == kMod || op == kFloorDiv || op == kFloorMod;
  if (dtype.is_float() && (rounds || is_bitwise || op == kShiftLeft || op == kShiftRight)) {
    fail(ErrorKind::kType, "'", info(op).symbol, "' needs integers, got ", dtype,
         rounds ? ": use floor(a / b) or fmod(a, b)" : "");
  }
  return op;
}

/// Folds identities such as `x + 0`, `x * 1` and `x & false`. Returns null if none applies.
Expr drop_neutral(BinaryOp op, const Expr& a, const Expr& b) {
  using enum BinaryOp;
  if (a->dtype.is_bool() && (op == kAnd || op == kOr)) {
    const int64_t neutral = op == kAnd ? 1 : 0;
    if (as_int(a)) return is_int(a, neutral) ? b : a;
    if (as_int(b)) return is_int(b, neutral) ? a : b;
  }
  if (!a->dtype.is_integer()) return nullptr;
  if ((op == kAdd || op == kSub) && is_int(b, 0)) return a;
  if ((op == kMul || op == kDiv || op == kFloorDiv) && is_int(b, 1)) return a;
  if (a->dtype == kIndex && !a->is_volatile && !b->is_volatile) {
    if (is_int(a, 0) && (op == kMul || op == kFloorDiv || op == kFloorMod)) return a;
    if (is_int(b, 0) && op == kMul) return b;
  }
  if ((op == kAdd && is_int(a, 0)) || (op == kMul && is_int(a, 1))) return b;
  return nullptr;
}

Expr condition_of(const Expr& condition, std::string_view user) {
  if (!condition->dtype.is_bool() && !condition->dtype.is_integer()) {
    fail(ErrorKind::kType, user, ": expected a bool condition, got ", condition->dtype);
  }
  return cast(kBool.with_lanes(condition->dtype.lanes), condition);
}

/// Builds a Select or an if_then_else from (condition, a, b).
Expr choice(Intrinsic op, const Exprs& args) {
  const Expr condition = condition_of(args[0], info(op).name);
  const DType dtype = promote(promote(args[1]->dtype, args[2]->dtype), condition->dtype);
  const Expr a = cast(dtype, args[1]);
  const Expr b = cast(dtype, args[2]);
  if (as_int(condition)) return is_int(condition, 0) ? b : a;
  return make<Call>(dtype, op, Exprs{condition, a, b});
}

}  // namespace

VarRef make_var(std::string name, DType dtype) {
  return make<Var>(dtype, std::move(name), dtype.is_index() ? kInt32 : dtype, false);
}

VarRef copy_var(const VarRef& original, const std::string& suffix) {
  return make<Var>(original->dtype, original->name + suffix, original->declared, original->is_size);
}

DType promote(DType a, DType b) {
  const bool lanes_differ = a.is_vector() && b.is_vector() && a.lanes != b.lanes;
  if (!is_numeric_dtype(a) || !is_numeric_dtype(b) || lanes_differ) {
    fail(ErrorKind::kType, "cannot combine ", a, " with ", b);
  }
  return promote_elements(a.element(), b.element()).with_lanes(std::max(a.lanes, b.lanes));
}

Expr cast(DType dtype, const Expr& value) {
  const DType from = value->dtype;
  if (from == dtype) return value;
  const bool lanes_differ = from.is_vector() && from.lanes != dtype.lanes;
  if (!is_numeric_dtype(dtype) || !is_numeric_dtype(from) || lanes_differ) {
    fail(ErrorKind::kType, "cannot cast ", from, " to ", dtype);
  }
  if (from.lanes != dtype.lanes) return broadcast(cast(dtype.element(), value), dtype.lanes);
  if (const auto* spread = value.as<Broadcast>()) return cast(dtype, spread->value);
  if (Expr folded = fold_cast(dtype, value)) return folded;
  return make<Cast>(dtype, value);
}

Expr reinterpret(DType dtype, const Expr& value) {
  const DType from = value->dtype;
  if (from == dtype) return value;
  if (!is_numeric_dtype(dtype) || !is_numeric_dtype(from) || dtype.is_bool() || from.is_bool() ||
      from.bits * from.lanes != dtype.bits * dtype.lanes) {
    fail(ErrorKind::kType, "reinterpret: expected numbers of one size, got ", from, " and ", dtype);
  }
  return make<Call>(dtype, Intrinsic::kReinterpret, Exprs{value});
}

Expr broadcast(const Expr& value, int lanes) {
  if (value->dtype.lanes == lanes) return value;
  return make<Broadcast>(value->dtype.with_lanes(lanes), value);
}

Expr ramp(const Expr& base, const Expr& stride, int lanes) {
  if (is_int(stride, 0)) return broadcast(base, lanes);
  return make<Ramp>(base->dtype.with_lanes(lanes), base, stride);
}

Expr binary(BinaryOp op, const Expr& a, const Expr& b) {
  const DType dtype = promote(a->dtype, b->dtype);
  op = resolve(op, dtype);
  const Expr x = cast(dtype, a);
  const Expr y = cast(dtype, b);
  if (Expr folded = fold_binary(op, x, y)) return folded;
  if (Expr kept = drop_neutral(op, x, y)) return kept;
  return make<Binary>(is_comparison(op) ? kBool.with_lanes(dtype.lanes) : dtype, op, x, y);
}

Expr call(Intrinsic op, Exprs args) {
  using enum Intrinsic;
  const std::string_view name = info(op).name;
  if (op == kPack) return checked_pack(std::move(args));
  if (!is_operator(op) || std::ssize(args) != info(op).arity) {
    fail(ErrorKind::kType, name, ": expected ", info(op).arity, " arguments, got ", args.size());
  }
  if (op == kIfThenElse || op == kSelect) return choice(op, args);
  if (op == kNot) {
    const Expr value = condition_of(args[0], name);
    if (as_int(value)) return constant(value->dtype, is_int(value, 0) ? 1 : 0);
    return make<Call>(value->dtype, op, Exprs{value});
  }
  if (op == kDot) return checked_dot(std::move(args));
  if (op == kAnyLane) return make<Call>(kBool, op, Exprs{condition_of(args[0], name)});
  DType dtype = args[0]->dtype;
  for (const Expr& arg : args) dtype = promote(dtype, arg->dtype);
  if (op == kPopcount && !dtype.is_integer()) {
    fail(ErrorKind::kType, "popcount: expected an integer, got ", dtype);
  }
  if (!dtype.is_float()) {
    const bool rounds = op >= kFloor && op <= kRound;
    if (rounds || (op == kAbs && !dtype.is_signed())) return args[0];
    if (op == kPow && !std::ranges::all_of(args, is_constant)) {
      fail(ErrorKind::kType, "power: expected floats, got ", dtype, ": cast with astype");
    }
    if (is_float_function(op) || op == kMulAdd) dtype = kFloat32.with_lanes(dtype.lanes);
  }
  for (Expr& arg : args) arg = cast(dtype, arg);
  return make<Call>(dtype, op, std::move(args));
}

Expr load(const BufferRef& buffer, Exprs indices, Expr mask) {
  const int lanes = (indices.empty() ? 1 : indices.back()->dtype.lanes) * buffer->dtype.lanes;
  return make<Load>(buffer->dtype.with_lanes(lanes), buffer, std::move(indices), std::move(mask));
}

Expr let(const VarRef& var, const Expr& value, const Expr& body) {
  return make<Let>(body->dtype, var, value, body);
}

Expr with_value(const Expr& value, FunctionRef<Expr(const Expr&)> use) {
  if (value->size <= 2) return use(value);
  const VarRef var = make_var("t", value->dtype);
  return let(var, value, use(var));
}

Expr operate(BinaryOp op, const Operand& a, const Operand& b) {
  return binary(op, a.to_expr_beside(b), b.to_expr_beside(a));
}

Expr operator/(const Operand& a, const Operand& b) {
  const DType dtype = promote(a.to_expr_beside(b)->dtype, b.to_expr_beside(a)->dtype);
  return operate(dtype.is_float() ? BinaryOp::kDiv : BinaryOp::kFloorDiv, a, b);
}

Expr negate(const Expr& value) {
  if (value->dtype.is_bool()) fail(ErrorKind::kType, "'-' is not defined on bool: use '~'");
  return value->dtype.is_float() ? value * -1 : 0 - value;
}

Expr select(const Expr& condition, const Operand& a, const Operand& b) {
  return choice(Intrinsic::kSelect, {condition, a.to_expr_beside(b), b.to_expr_beside(a)});
}

Expr if_then_else(const Expr& condition, const Operand& a, const Operand& b) {
  return choice(Intrinsic::kIfThenElse, {condition, a.to_expr_beside(b), b.to_expr_beside(a)});
}

Expr all_of(const Exprs& conditions) {
  Expr all = bool_constant(true);
  for (const Expr& condition : conditions) all = all & condition;
  return all;
}

Exprs conjuncts(const Expr& condition) {
  const Binary* both = as_binary(condition, BinaryOp::kAnd);
  if (!both) return is_int(condition, 1) ? Exprs{} : Exprs{condition};
  Exprs parts = conjuncts(both->a);
  for (Expr& part : conjuncts(both->b)) parts.push_back(std::move(part));
  return parts;
}

Expr product(const Exprs& factors) {
  Expr result = index_constant(1);
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

Expr flat_index(const Buffer& buffer, const Exprs& indices) {
  if (indices.empty()) return index_constant(0);
  Expr position = indices[0];
  for (size_t d = 1; d < indices.size(); ++d) {
    // A Ramp subscript stays a Ramp, so that a contiguous vector access is still recognised.
    const auto* run = position->dtype.is_vector() ? nullptr : indices[d].as<Ramp>();
    const Expr start = position * buffer.shape[d];
    position = run ? ramp(start + run->base, run->stride, run->dtype.lanes) : start + indices[d];
  }
  return position;
}

ReducerRef make_reducer(BinaryOp op, DType dtype) {
  op = resolve(op, dtype);
  const VarRef x = make_var("x", dtype);
  const VarRef y = make_var("y", dtype);
  return make<Reducer>(Vars{x}, Vars{y}, Exprs{binary(op, x, y)}, Exprs{identity_of(op, dtype)});
}

std::optional<BinaryOp> simple_operator(const Reducer& reducer) {
  const auto* step = reducer.result.size() == 1 ? reducer.result[0].as<Binary>() : nullptr;
  if (!step || !is_order_free(step->op)) return std::nullopt;
  const VarRef& x = reducer.lhs[0];
  const VarRef& y = reducer.rhs[0];
  if ((step->a == x && step->b == y) || (step->a == y && step->b == x)) return step->op;
  return std::nullopt;
}

Exprs neutral_values(const Reducer& reducer) {
  const auto op = simple_operator(reducer);
  return op ? Exprs{identity_of(*op, reducer.result[0]->dtype)} : reducer.identity;
}

ReducerRef merger_of(const ReducerRef& reducer) {
  if (simple_operator(*reducer)) return reducer;
  if (reducer->merge.empty()) return nullptr;
  return with(*reducer, [](Reducer& merger) { merger.result = merger.merge; });
}

Exprs apply_reducer(const Reducer& reducer, const Exprs& accumulators, const Exprs& values) {
  Substitution operands;
  for (size_t i = 0; i < values.size(); ++i) {
    operands[reducer.lhs[i]] = accumulators[i];
    operands[reducer.rhs[i]] = values[i];
  }
  return transformed(reducer.result, [&](const Expr& e) { return substitute(e, operands); });
}

Stmt store(const BufferRef& buffer, Exprs indices, Expr value, Expr mask) {
  return make<Store>(buffer, std::move(indices), std::move(value), std::move(mask));
}

Stmt as_step(const Store& write) {
  Expr value = write.value;
  // `C - x` is rewritten as `C + -x`, and `C - x * y` as `C + -x * y`.
  if (const Binary* minus = as_binary(write.value, BinaryOp::kSub)) {
    const Binary* times = as_binary(minus->b, BinaryOp::kMul);
    value = minus->a + (times ? negate(times->a) * times->b : negate(minus->b));
  }
  const auto* op = value.as<Binary>();
  if (!op || !is_order_free(op->op) || value->dtype.is_vector()) return nullptr;
  const Expr old = load(write.buffer, write.indices);
  const Expr term = same(op->a, old) ? op->b : op->a;
  if ((!same(op->a, old) && !same(op->b, old)) || uses(term, write.buffer)) return nullptr;
  return make<Combine>(Buffers{write.buffer}, write.indices, make_reducer(op->op, value->dtype),
                       Exprs{term});
}

Stmt sequence(const Stmts& statements) {
  Stmts flat;
  for (const Stmt& s : statements) {
    for (Stmt& inner : statements_of(s)) flat.push_back(std::move(inner));
  }
  return flat.size() == 1 ? flat[0] : Stmt(make<Seq>(std::move(flat)));
}

Stmts statements_of(const Stmt& s) {
  if (!s) return {};
  return s.as<Seq>() ? s.as<Seq>()->seq : Stmts{s};
}

Stmt if_then(const Expr& condition, const Stmt& then_case, const Stmt& else_case) {
  if (as_int(condition)) return sequence({is_int(condition, 0) ? else_case : then_case});
  if (is_empty(then_case) && is_empty(else_case)) return sequence({});
  return make<If>(condition, then_case, is_empty(else_case) ? nullptr : else_case);
}

Stmt allocate(const Buffers& buffers, const Stmt& body) {
  if (buffers.empty()) return body;
  const auto* inner = body.as<Allocate>();
  if (!inner) return make<Allocate>(buffers, body);
  Buffers all = buffers;
  all.insert(all.end(), inner->buffers.begin(), inner->buffers.end());
  return make<Allocate>(all, inner->body);
}

Expr address(const BufferRef& buffer, bool writes, Exprs origin, Exprs extents) {
  return make<Address>(kHandle, buffer, index_constant(0), writes, std::move(origin),
                       std::move(extents));
}

Expr element_address(const BufferRef& buffer, Exprs element, bool writes) {
  const Exprs ones(element.size(), index_constant(1));
  return address(buffer, writes, std::move(element), ones);
}

Stmt prefetch_of(const BufferRef& buffer, const Exprs& element) {
  const Expr pointer = element_address(buffer, element, false);
  return make<Evaluate>(make<Call>(DType(), Intrinsic::kPrefetch, Exprs{pointer}));
}

bool is_prefetch(const Stmt& s) {
  return s.as<Evaluate>() && as_call(s.as<Evaluate>()->value, Intrinsic::kPrefetch);
}

Expr thread_count() { return make<Call>(kIndex, Intrinsic::kThreadCount, Exprs{}); }

Expr stride(const BufferRef& buffer, size_t axis) {
  if (axis + 1 == buffer->shape.size()) return index_constant(1);
  return make<Call>(kIndex, Intrinsic::kStride,
                    Exprs{address(buffer, false), constant(kInt32, static_cast<int64_t>(axis))});
}

NodeRef folded(const NodeRef& node) {
  if (const auto* op = node.as<Binary>()) {
    if (op->a->size > 2 && op->b->size > 2) return node;
    if (Expr result = fold_binary(op->op, op->a, op->b)) return result;
    if (Expr kept = drop_neutral(op->op, op->a, op->b)) return kept;
  } else if (const auto* conversion = node.as<Cast>()) {
    if (conversion->value->size <= 2) return cast(conversion->dtype, conversion->value);
  } else if (const auto* intrinsic = node.as<Call>()) {
    if (intrinsic->op <= Intrinsic::kNot && as_int(intrinsic->args[0]))
      return call(intrinsic->op, intrinsic->args);
  } else if (const auto* branch = node.as<If>()) {
    return if_then(branch->condition, branch->then_case, branch->else_case);
  } else if (const auto* steps = node.as<Seq>()) {
    return sequence(steps->seq);
  } else if (const auto* scope = node.as<Allocate>()) {
    return allocate(scope->buffers, scope->body);
  }
  return node;
}

}  // namespace tenloom::ir
