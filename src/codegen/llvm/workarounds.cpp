// Edits of LLVM IR, and loop metadata, that each avoid one fault of LLVM's.
#include "codegen/llvm/workarounds.h"

#include <llvm-c/DebugInfo.h>

#include <array>
#include <string_view>
#include <utility>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::codegen {
namespace {

void freeze_result(LLVMBuilderRef b, Value instruction) {
  LLVMPositionBuilderBefore(b, LLVMGetNextInstruction(instruction));
  const Value frozen = LLVMBuildFreeze(b, instruction, "");
  LLVMReplaceAllUsesWith(instruction, frozen);
  LLVMSetOperand(frozen, 0, instruction);
}

/// Loop strength reduction rebuilds addresses from their formulas, and does not hoist a formula
/// that has a division out of a loop. A frozen quotient is opaque to it, and so stays hoisted.
void freeze_quotient(LLVMBuilderRef b, Value instruction) {
  const LLVMOpcode op = LLVMGetInstructionOpcode(instruction);
  const bool divides = op == LLVMUDiv || op == LLVMURem || op == LLVMSDiv || op == LLVMSRem;
  if (!divides || LLVMIsConstant(LLVMGetOperand(instruction, 1))) return;
  freeze_result(b, instruction);
}

Value mask_of(Value call) { return LLVMGetOperand(call, LLVMGetNumArgOperands(call) - 1); }

bool calls(Value instruction, std::string_view prefix) {
  if (!LLVMIsACallInst(instruction)) return false;
  size_t length = 0;
  const char* callee = LLVMGetValueName2(LLVMGetCalledValue(instruction), &length);
  return std::string_view(callee, length).starts_with(prefix);
}

bool is_store_with_constant_mask(Value instruction) {
  return calls(instruction, "llvm.masked.store") && LLVMIsConstant(mask_of(instruction));
}

bool is_mask(Value value) {
  const Type type = LLVMTypeOf(value);
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind &&
         LLVMGetElementType(type) == LLVMInt1TypeInContext(LLVMGetTypeContext(type));
}

/// Whether `mask` is computed from a constant mask in which some lane is false. Past a few levels
/// of operands, it is assumed to be.
bool has_known_lanes(Value mask, int depth = 0) {
  constexpr int kMaxDepth = 6;
  if (LLVMIsConstant(mask)) return !LLVMIsUndef(mask) && mask != LLVMConstAllOnes(LLVMTypeOf(mask));
  if (!LLVMIsAInstruction(mask) || LLVMIsAPHINode(mask)) return false;
  for (int i = 0; i < LLVMGetNumOperands(mask); ++i) {
    const Value part = LLVMGetOperand(mask, i);
    if (is_mask(part) && (depth == kMaxDepth || has_known_lanes(part, depth + 1))) return true;
  }
  return false;
}

/// Where only some lanes of a mask are known, LLVM 14 for AVX2 may load a whole register of which
/// it knows every lane to be off, and so read out of bounds. It knows nothing of a frozen mask.
void freeze_partly_known_mask(LLVMBuilderRef b, Value instruction) {
  for (unsigned i = 0; i < LLVMGetNumArgOperands(instruction); ++i) {
    const Value mask = LLVMGetOperand(instruction, i);
    if (!is_mask(mask) || LLVMIsConstant(mask) || !has_known_lanes(mask)) continue;
    LLVMPositionBuilderBefore(b, instruction);
    LLVMSetOperand(instruction, i, LLVMBuildFreeze(b, mask, ""));
  }
}

/// Whether `vector` is computed from one that has constants in some of its lanes.
bool is_partly_constant(Value vector, int depth = 0) {
  constexpr int kMaxDepth = 8;
  if (!LLVMIsAInstruction(vector) || LLVMIsAPHINode(vector) || depth > kMaxDepth) return false;
  const bool mixes = LLVMIsAShuffleVectorInst(vector) || LLVMIsAInsertElementInst(vector);
  for (int i = 0; i < LLVMGetNumOperands(vector); ++i) {
    const Value part = LLVMGetOperand(vector, i);
    if (LLVMGetTypeKind(LLVMTypeOf(part)) != LLVMVectorTypeKind) continue;
    if (mixes && LLVMIsConstant(part) && !LLVMIsUndef(part)) return true;
    if (is_partly_constant(part, depth + 1)) return true;
  }
  return false;
}

/// LLVM 14 for x86 selects by the sign bit of a tested value. If one register of that value then
/// turns out to be constant, it takes every lane but a zero for negative. A frozen mask is kept.
void freeze_partly_constant_sign(LLVMBuilderRef b, Value instruction) {
  if (!LLVMIsAICmpInst(instruction) || !is_mask(instruction)) return;
  const LLVMIntPredicate test = LLVMGetICmpPredicate(instruction);
  if ((test == LLVMIntSLT || test == LLVMIntSGT) &&
      LLVMIsConstant(LLVMGetOperand(instruction, 1)) &&
      is_partly_constant(LLVMGetOperand(instruction, 0)))
    freeze_result(b, instruction);
}

/// AMD's masked stores before AVX-512 take some twenty cycles. One that writes the first lanes
/// becomes a store of a shorter vector.
void shorten_store(const Unit& unit, LLVMBuilderRef b, Value instruction) {
  const Value mask = mask_of(instruction);
  std::vector<int64_t> active;
  for (unsigned lane = 0; lane < LLVMGetVectorSize(LLVMTypeOf(mask)); ++lane) {
    const Value bit = LLVMConstExtractElement(mask, unit.integer(kInt32, lane));
    if (!LLVMIsAConstantInt(bit) || (!LLVMIsNull(bit) && active.size() != lane)) return;
    if (!LLVMIsNull(bit)) active.push_back(lane);
  }
  if (active.empty()) return;
  LLVMPositionBuilderBefore(b, instruction);
  const Value whole = LLVMGetOperand(instruction, 0);
  const Value part = LLVMBuildShuffleVector(b, whole, whole, unit.lane_numbers(active), "");
  const Value pointer = LLVMBuildPointerCast(b, LLVMGetOperand(instruction, 1),
                                             LLVMPointerType(LLVMTypeOf(part), 0), "");
  LLVMSetAlignment(LLVMBuildStore(b, part, pointer), 1);
  LLVMInstructionEraseFromParent(instruction);
}

/// With AVX-512, LLVM 22 turns a narrowing store whose constant mask has one lane into a store of
/// the wide element, which writes too much. An xor with a volatile zero hides that the mask is
/// constant.
void hide_store_mask(const Unit& unit, LLVMBuilderRef b, Value instruction) {
  const Value mask = mask_of(instruction);
  LLVMPositionBuilderBefore(b, instruction);
  const Type bits = LLVMIntTypeInContext(unit.context(), LLVMGetVectorSize(LLVMTypeOf(mask)));
  const Value zero = LLVMBuildLoad2(b, unit.type(kInt8), unit.text(""), "");
  LLVMSetVolatile(zero, 1);
  const Value hidden = LLVMBuildXor(b, LLVMBuildBitCast(b, mask, bits, ""),
                                    LLVMBuildIntCast2(b, zero, bits, 0, ""), "");
  LLVMSetOperand(instruction, LLVMGetNumArgOperands(instruction) - 1,
                 LLVMBuildBitCast(b, hidden, LLVMTypeOf(mask), ""));
}

/// The bound on `extent` that its constants give, as in a tile's edge loop of `min(size, rest)`.
int64_t upper_bound(const ir::Expr& extent) {
  const ir::Binary* least = ir::as_binary(extent, ir::BinaryOp::kMin);
  return least ? std::min(upper_bound(least->a), upper_bound(least->b))
               : ir::as_int(extent).value_or(INT64_MAX);
}

bool divides_under_a_condition(const ir::For& loop) {
  bool divides = false;
  bool branches = ir::contains<ir::If>(loop.body);
  ir::for_each<ir::ExprNode>(loop.body, [&](const ir::ExprNode& node) {
    const ir::Expr e = &node;
    branches |= ir::as_call(e, ir::Intrinsic::kIfThenElse) != nullptr;
    if (ir::as_binary(e, ir::BinaryOp::kDiv) || ir::as_binary(e, ir::BinaryOp::kMod))
      divides |= !e->dtype.is_float() && !ir::is_constant(e.as<ir::Binary>()->b);
  });
  return divides && branches;
}

/// Whether some iterations of the loop overwrite one element, and others leave it as it is.
bool overwrites_under_a_condition(const ir::For& loop) {
  bool found = false;
  ir::for_each<ir::If>(loop.body, [&](const ir::If& branch) {
    ir::for_each<ir::Store>(&branch, [&](const ir::Store& write) {
      found |= !uses(write.indices[0], loop.var) && !uses(write.value, write.buffer);
    });
  });
  return found;
}

}  // namespace

void work_around_vectorizer(const Unit& unit, const ir::For& loop, Value back_edge) {
  if (!divides_under_a_condition(loop) && !overwrites_under_a_condition(loop)) return;
  constexpr std::string_view kKind = "llvm.loop";
  constexpr std::string_view kOption = "llvm.loop.vectorize.width";
  LLVMContextRef context = unit.context();
  std::array option{LLVMMDStringInContext2(context, kOption.data(), kOption.size()),
                    LLVMValueAsMetadata(unit.integer(kInt32, 1))};
  // A loop's metadata node must have itself as its first operand.
  std::array parts{LLVMTemporaryMDNode(context, nullptr, 0),
                   LLVMMDNodeInContext2(context, option.data(), option.size())};
  LLVMMetadataRef list = LLVMMDNodeInContext2(context, parts.data(), parts.size());
  LLVMMetadataReplaceAllUsesWith(parts[0], list);
  LLVMSetMetadata(back_edge, LLVMGetMDKindIDInContext(context, kKind.data(), kKind.size()),
                  LLVMMetadataAsValue(context, list));
}

void work_around_back_end(const Unit& unit, const ir::Target& target) {
  const Builder b = unit.builder();
  for (Value f = LLVMGetFirstFunction(unit.module()); f; f = LLVMGetNextFunction(f)) {
    for (auto* block = LLVMGetFirstBasicBlock(f); block; block = LLVMGetNextBasicBlock(block)) {
      for (Value next = LLVMGetFirstInstruction(block); next;) {
        const Value i = std::exchange(next, LLVMGetNextInstruction(next));
        freeze_quotient(b.get(), i);
        freeze_partly_constant_sign(b.get(), i);
        if (calls(i, "llvm.masked.")) freeze_partly_known_mask(b.get(), i);
        if (!is_store_with_constant_mask(i)) continue;
        if (target.has("avx512f")) {
          hide_store_mask(unit, b.get(), i);
        } else {
          shorten_store(unit, b.get(), i);
        }
      }
    }
  }
}

void weigh_loop(const Unit& unit, const ir::For& loop, Value back_edge) {
  constexpr int64_t kMaxTripCount = 256;
  constexpr std::string_view kKind = "prof";
  constexpr std::string_view kWeights = "branch_weights";
  const int64_t count = std::clamp<int64_t>(upper_bound(loop.extent), 2, kMaxTripCount);
  LLVMContextRef context = unit.context();
  std::array parts{LLVMMDStringInContext2(context, kWeights.data(), kWeights.size()),
                   LLVMValueAsMetadata(unit.integer(kInt32, count - 1)),
                   LLVMValueAsMetadata(unit.integer(kInt32, 1))};
  LLVMSetMetadata(
      back_edge, LLVMGetMDKindIDInContext(context, kKind.data(), kKind.size()),
      LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, parts.data(), parts.size())));
}

}  // namespace tenloom::codegen
