// Emits expressions: arithmetic, conversions, intrinsics and dot instructions.
#include <array>
#include <numeric>
#include <ranges>

#include "codegen/llvm/emitter.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/dots.h"
#include "ir/traverse.h"
#include "runtime/kernel_support.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

/// Picks the operation for floats, for signed integers or for unsigned ones, as `dtype` is.
template <class Operation>
Operation by_class(DType dtype, Operation floats, Operation signed_ints, Operation unsigned_ints) {
  if (dtype.is_float()) return floats;
  return dtype.is_signed() ? signed_ints : unsigned_ints;
}

LLVMOpcode opcode_of(BinaryOp op, DType dtype) {
  switch (op) {
    case BinaryOp::kAdd: return dtype.is_float() ? LLVMFAdd : LLVMAdd;
    case BinaryOp::kSub: return dtype.is_float() ? LLVMFSub : LLVMSub;
    case BinaryOp::kMul: return dtype.is_float() ? LLVMFMul : LLVMMul;
    case BinaryOp::kDiv: return by_class(dtype, LLVMFDiv, LLVMSDiv, LLVMUDiv);
    case BinaryOp::kMod: return dtype.is_signed() ? LLVMSRem : LLVMURem;
    case BinaryOp::kAnd: return LLVMAnd;
    case BinaryOp::kOr: return LLVMOr;
    case BinaryOp::kXor: return LLVMXor;
    case BinaryOp::kShiftLeft: return LLVMShl;
    case BinaryOp::kShiftRight: return dtype.is_signed() ? LLVMAShr : LLVMLShr;
    default: bug(info(op).name, " survived lowering");
  }
}

Value compare(LLVMBuilderRef b, BinaryOp op, DType dtype, Value x, Value y) {
  constexpr std::array kFloat{LLVMRealOEQ, LLVMRealUNE, LLVMRealOLT, LLVMRealOLE};
  constexpr std::array kSigned{LLVMIntEQ, LLVMIntNE, LLVMIntSLT, LLVMIntSLE};
  constexpr std::array kUnsigned{LLVMIntEQ, LLVMIntNE, LLVMIntULT, LLVMIntULE};
  const size_t which = static_cast<size_t>(op) - static_cast<size_t>(BinaryOp::kEq);
  if (dtype.is_float()) return LLVMBuildFCmp(b, kFloat[which], x, y, "");
  return LLVMBuildICmp(b, (dtype.is_signed() ? kSigned : kUnsigned)[which], x, y, "");
}

const char* llvm_intrinsic(Intrinsic op) {
  switch (op) {
    case Intrinsic::kMulAdd: return "llvm.fmuladd";
    case Intrinsic::kPopcount: return "llvm.ctpop";
    case Intrinsic::kAbs: return "llvm.fabs";
    case Intrinsic::kFloor: return "llvm.floor";
    case Intrinsic::kCeil: return "llvm.ceil";
    case Intrinsic::kTrunc: return "llvm.trunc";
    case Intrinsic::kRound: return "llvm.rint";
    case Intrinsic::kSqrt: return "llvm.sqrt";
    case Intrinsic::kCopySign: return "llvm.copysign";
    default: bug(info(op).name, " survived lowering");
  }
}

/// Whether evaluating `e` needlessly would be wrong, or slower than a branch.
bool needs_a_branch(const Expr& e) {
  constexpr uint32_t kCheapSize = 16;
  return e->size > kCheapSize || e->is_volatile || contains<Call>(e) || e->dtype.is_integer();
}

}  // namespace

Value Emitter::splat(Value scalar, int lanes) const {
  const Value empty = LLVMGetUndef(LLVMVectorType(LLVMTypeOf(scalar), lanes));
  const Value first = LLVMBuildInsertElement(b(), empty, scalar, unit_.integer(kInt32, 0), "");
  return LLVMBuildShuffleVector(b(), first, empty,
                                LLVMConstNull(unit_.type(kInt32.with_lanes(lanes))), "");
}

Value Emitter::permute(Value x, Value y, int lanes, FunctionRef<int64_t(int)> pick) const {
  std::vector<int64_t> picks(lanes);
  for (int i = 0; i < lanes; ++i) picks[i] = pick(i);
  return LLVMBuildShuffleVector(b(), x, y, unit_.lane_numbers(picks), "");
}

Value Emitter::ramp(const Ramp& e) {
  const int lanes = e.dtype.lanes;
  std::vector<int64_t> numbers(lanes);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Value steps = convert(unit_.lane_numbers(numbers), kInt32.with_lanes(lanes), e.dtype);
  const Value base = splat(expr(e.base), lanes);
  return LLVMBuildAdd(b(), base, LLVMBuildMul(b(), steps, splat(expr(e.stride), lanes), ""), "");
}

Value Emitter::convert(Value value, DType from, DType to) const {
  const Type type = unit_.type(to);
  if (from.is_half() || to.is_half()) {
    Type half = LLVMHalfTypeInContext(unit_.context());
    if (to.is_vector()) half = LLVMVectorType(half, to.lanes);
    if (from.is_half())
      return LLVMBuildFPExt(b(), LLVMBuildBitCast(b(), value, half, ""), type, "");
    return LLVMBuildBitCast(b(), LLVMBuildFPTrunc(b(), value, half, ""), type, "");
  }
  if (to.is_bool())
    return compare(b(), BinaryOp::kNe, from, value, LLVMConstNull(LLVMTypeOf(value)));
  if (from.is_float() && to.is_float()) return LLVMBuildFPCast(b(), value, type, "");
  if (to.is_float())
    return LLVMBuildCast(b(), from.is_signed() ? LLVMSIToFP : LLVMUIToFP, value, type, "");
  if (!from.is_float()) return LLVMBuildIntCast2(b(), value, type, from.is_signed() ? 1 : 0, "");
  // The freeze makes an out-of-range result some integer, and not LLVM's poison. Types narrower
  // than 32 bits are converted to int32 and then wrap.
  const DType whole = to.bits < 32 ? kInt32.with_lanes(to.lanes) : to;
  const Value rounded =
      LLVMBuildCast(b(), whole.is_signed() ? LLVMFPToSI : LLVMFPToUI, value, unit_.type(whole), "");
  return convert(LLVMBuildFreeze(b(), rounded, ""), whole, to);
}

Value Emitter::binary(const Binary& e) {
  const DType dtype = e.a->dtype;
  const Value x = expr(e.a);
  const Value y = expr(e.b);
  if (is_comparison(e.op)) return compare(b(), e.op, dtype, x, y);
  if (e.op != BinaryOp::kMin && e.op != BinaryOp::kMax)
    return LLVMBuildBinOp(b(), opcode_of(e.op, dtype), x, y, "");
  const std::string name = concat("llvm.", dtype.is_signed() ? 's' : 'u', info(e.op).symbol);
  return call(unit_.intrinsic(name, {unit_.type(dtype)}), {x, y});
}

Value Emitter::if_then_else_by_branch(const Call& e) {
  std::array sides{new_block(), new_block()};
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(b(), expr(e.args[0]), sides[0], sides[1]);
  std::array<Value, 2> results{};
  for (size_t i = 0; i < sides.size(); ++i) {
    move_to(sides[i]);
    results[i] = expr(e.args[i + 1]);
    sides[i] = LLVMGetInsertBlock(b());
    LLVMBuildBr(b(), after);
  }
  move_to(after);
  const Value chosen = LLVMBuildPhi(b(), unit_.type(e.dtype), "");
  LLVMAddIncoming(chosen, results.data(), sides.data(), sides.size());
  return chosen;
}

Value Emitter::any_lane(Value mask, int lanes) const {
  if (lanes == 1) return mask;
  return LLVMBuildIsNotNull(
      b(), LLVMBuildBitCast(b(), mask, LLVMIntTypeInContext(unit_.context(), lanes), ""), "");
}

Value Emitter::check_index(const Call& e) {
  const int lanes = e.dtype.lanes;
  const Type index_type = unit_.type(kIndex);
  const Value index = expr(e.args[0]);
  const Value extent = expr(e.args[1]);
  const Value outside =
      LLVMBuildICmp(b(), LLVMIntUGE, index, lanes > 1 ? splat(extent, lanes) : extent, "");
  Value wrong = LLVMBuildAnd(b(), outside, expr(e.args[2]), "");
  // LLVM would split this into two branches, and the one on a mask of data is unpredictable.
  if (lanes == 1 && !is_constant(e.args[2])) wrong = LLVMBuildFreeze(b(), wrong, "");
  fail_if(any_lane(wrong, lanes), [&] {
    Value culprit = index;
    if (lanes > 1) {
      const Type bits = LLVMIntTypeInContext(unit_.context(), lanes);
      const Value first = call(unit_.intrinsic("llvm.cttz", {bits}),
                               {LLVMBuildBitCast(b(), wrong, bits, ""), unit_.integer(kBool, 0)});
      culprit =
          LLVMBuildExtractElement(b(), index, LLVMBuildIntCast2(b(), first, index_type, 0, ""), "");
    }
    const Value status = call_support(offsetof(KernelSupport, index_error), unit_.type(kInt32),
                                      {expr(e.args[3]), culprit, extent});
    LLVMAddCallSiteAttribute(status, LLVMAttributeFunctionIndex, unit_.attribute("cold"));
    return status;
  });
  return index;
}

/// Emits a dot of any number of lanes as dot instructions, each on as many lanes as it takes.
Value Emitter::dot(const Call& e) {
  const DotInstruction& row = *instruction_for(e, unit_.target());
  const Expr& like_a = e.args[3];
  const Expr& like_b = e.args[4];
  // An instruction that sums in 16 bits adds up as many chained dots as cannot overflow, and then
  // widens their sum once.
  int64_t max_chain = 1;
  if (!row.widening.empty())
    max_chain = row.dots_in_16_bits(largest_element(like_a), largest_element(like_b));
  std::vector<const Call*> chain{&e};
  while (std::ssize(chain) < max_chain) {
    const Call* earlier = as_call(chain.back()->args[0], Intrinsic::kDot);
    if (!earlier || !same(earlier->args[3], like_a) || !same(earlier->args[4], like_b)) break;
    chain.push_back(earlier);
  }
  const Value start = expr(chain.back()->args[0]);
  std::vector<std::array<Value, 2>> words;
  for (const Call* step : chain | std::views::reverse)
    words.push_back({expr(step->args[1]), expr(step->args[2])});

  const Type sums = unit_.type(row.sum.with_lanes(row.lanes));
  const Type element =
      row.a == kBFloat16 ? LLVMBFloatTypeInContext(unit_.context()) : unit_.type(row.a);
  const bool is_overloaded = unit_.target().has("neon");
  const Value function = unit_.intrinsic(
      row.intrinsic,
      is_overloaded ? Types{sums, LLVMVectorType(element, row.lanes * row.depth())} : Types{});
  const int lanes = e.dtype.lanes;
  // LLVM's versions disagree on the types of the operands.
  const auto apply = [this](Value callee, Values operands) {
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = LLVMBuildBitCast(b(), operands[i], LLVMTypeOf(LLVMGetParam(callee, i)), "");
    return call(callee, operands);
  };
  Value result = start;
  for (int first = 0; first < lanes; first += row.lanes) {
    const auto piece_of = [&](Value whole) {
      return permute(whole, whole, row.lanes,
                     [&](int i) { return std::min(first + i, lanes - 1); });
    };
    Value piece = nullptr;
    for (const auto& [x, y] : words) {
      const Value partial = row.accumulates
                                ? apply(function, {piece_of(start), piece_of(x), piece_of(y)})
                                : apply(function, {piece_of(x), piece_of(y)});
      piece = piece ? LLVMBuildAdd(b(), piece, partial, "") : partial;
    }
    if (!row.widening.empty()) {
      Values ones(2 * static_cast<size_t>(row.lanes), unit_.integer(kInt16, 1));
      piece = apply(unit_.intrinsic(row.widening, {}),
                    {piece, LLVMConstVector(ones.data(), ones.size())});
    }
    if (!row.accumulates) piece = LLVMBuildAdd(b(), piece_of(start), piece, "");
    // Brings the piece to the result's width, and blends it into its own lanes.
    piece = permute(piece, piece, lanes, [&](int i) { return i % row.lanes; });
    result = permute(result, piece, lanes,
                     [&](int i) { return first <= i && i < first + row.lanes ? lanes + i : i; });
  }
  return result;
}

Value Emitter::intrinsic(const Call& e) {
  if (e.op == Intrinsic::kCheckIndex) return check_index(e);
  if (e.op == Intrinsic::kDot) return dot(e);
  if (e.op == Intrinsic::kCallPacked) return call_packed(e);
  if (e.op == Intrinsic::kCallExtern) return call_extern(e);
  if (e.op == Intrinsic::kTensorView) return tensor_view(e);
  if (e.op == Intrinsic::kThreadCount)
    return call_support(offsetof(KernelSupport, thread_count), unit_.type(kIndex), {}, "threads");
  if (e.op == Intrinsic::kIfThenElse && (needs_a_branch(e.args[1]) || needs_a_branch(e.args[2]))) {
    return if_then_else_by_branch(e);
  }
  const Values args = transformed(e.args, [this](const Expr& arg) { return expr(arg); });
  const Type type = unit_.type(e.dtype);
  if (is_libm_function(e.op)) {
    return call(unit_.math_function(std::string(info(e.op).name), e.dtype, args.size()), args);
  }
  if (e.op == Intrinsic::kAbs && !e.dtype.is_float()) {
    return call(unit_.intrinsic("llvm.abs", {type}), {args[0], unit_.integer(kBool, 0)});
  }
  switch (e.op) {
    case Intrinsic::kIfThenElse:
    case Intrinsic::kSelect: return LLVMBuildSelect(b(), args[0], args[1], args[2], "");
    case Intrinsic::kPrefetch: {
      // Far more prefetches into L2 can be in flight than into L1. On Zen 4 that makes reading
      // from memory a quarter faster.
      const Value for_reading = unit_.integer(kInt32, 0);
      const Value into_l2 = unit_.integer(kInt32, 2);
      const Value as_data = unit_.integer(kInt32, 1);
      return call(unit_.intrinsic("llvm.prefetch", {unit_.pointer()}),
                  {args[0], for_reading, into_l2, as_data});
    }
    case Intrinsic::kNot: return LLVMBuildNot(b(), args[0], "");
    case Intrinsic::kReinterpret: return LLVMBuildBitCast(b(), args[0], type, "");
    case Intrinsic::kAnyLane: return any_lane(args[0], e.args[0]->dtype.lanes);
    default: return call(unit_.intrinsic(llvm_intrinsic(e.op), {type}), args);
  }
}

Value Emitter::expr(const Expr& e) {
  switch (e->kind) {
    case Kind::kIntImm: return unit_.integer(e->dtype, e.as<IntImm>()->value);
    case Kind::kFloatImm:
      if (e->dtype.is_half()) return unit_.integer(kUInt16, half_bits(*e.as<FloatImm>()));
      return LLVMConstReal(unit_.type(e->dtype), e.as<FloatImm>()->value);
    case Kind::kStringImm: return unit_.text(e.as<StringImm>()->value);
    case Kind::kVar: return value_of(e);
    case Kind::kCast:
      return convert(expr(e.as<Cast>()->value), e.as<Cast>()->value->dtype, e->dtype);
    case Kind::kBinary: return binary(*e.as<Binary>());
    case Kind::kCall: return intrinsic(*e.as<Call>());
    case Kind::kLoad: return load(*e.as<Load>());
    case Kind::kLet: {
      const Value value = expr(e.as<Let>()->value);
      values_[e.as<Let>()->var] = value;
      return expr(e.as<Let>()->body);
    }
    case Kind::kAddress:
      return LLVMBuildPointerCast(b(),
                                  address(e.as<Address>()->buffer, expr(e.as<Address>()->offset)),
                                  unit_.pointer(), "");
    case Kind::kRamp: return ramp(*e.as<Ramp>());
    case Kind::kBroadcast: return splat(expr(e.as<Broadcast>()->value), e->dtype.lanes);
    case Kind::kShuffle: {
      const Shuffle& shuffle = *e.as<Shuffle>();
      const Values vectors =
          transformed(shuffle.vectors, [this](const Expr& v) { return expr(v); });
      const Value picks = unit_.lane_numbers(
          transformed(shuffle.indices, [](const Expr& i) { return i.as<IntImm>()->value; }));
      const Value picked = LLVMBuildShuffleVector(b(), vectors[0], vectors.back(), picks, "");
      return e->dtype.is_vector()
                 ? picked
                 : LLVMBuildExtractElement(b(), picked, unit_.integer(kInt32, 0), "");
    }
    default: bug("a ", name_of(e->kind), " survived lowering");
  }
}

}  // namespace tenloom::codegen
