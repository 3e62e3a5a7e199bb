#include "codegen/llvm/workarounds.h"

#include <string_view>

namespace tenloom::codegen {
namespace {

/// Strength reduction rebuilds addresses from their formulas, and dares not move a formula with a
/// division in it out of a loop. Frozen, a quotient is just a value.
void freeze_quotient(LLVMBuilderRef b, Value instruction) {
  const LLVMOpcode op = LLVMGetInstructionOpcode(instruction);
  const bool divides = op == LLVMUDiv || op == LLVMURem || op == LLVMSDiv || op == LLVMSRem;
  if (!divides || LLVMIsConstant(LLVMGetOperand(instruction, 1))) return;
  LLVMPositionBuilderBefore(b, LLVMGetNextInstruction(instruction));
  const Value frozen = LLVMBuildFreeze(b, instruction, "");
  LLVMReplaceAllUsesWith(instruction, frozen);
  LLVMSetOperand(frozen, 0, instruction);
}

/// With AVX-512, LLVM 22 turns a narrowing store whose constant mask has one lane into a store of
/// the wide element, which writes too much. Mixed with a volatile zero, a mask is not constant.
void hide_store_mask(const Unit& unit, LLVMBuilderRef b, Value instruction) {
  if (!LLVMIsACallInst(instruction)) return;
  size_t length = 0;
  const char* callee = LLVMGetValueName2(LLVMGetCalledValue(instruction), &length);
  if (!std::string_view(callee, length).starts_with("llvm.masked.store")) return;
  const unsigned last = LLVMGetNumArgOperands(instruction) - 1;
  const Value mask = LLVMGetOperand(instruction, last);
  if (!LLVMIsConstant(mask)) return;
  LLVMPositionBuilderBefore(b, instruction);
  const Type bits = LLVMIntTypeInContext(unit.context(), LLVMGetVectorSize(LLVMTypeOf(mask)));
  const Value zero = LLVMBuildLoad2(b, unit.type(kInt8), unit.text(""), "");
  LLVMSetVolatile(zero, 1);
  const Value hidden = LLVMBuildXor(b, LLVMBuildBitCast(b, mask, bits, ""),
                                    LLVMBuildIntCast2(b, zero, bits, 0, ""), "");
  LLVMSetOperand(instruction, last, LLVMBuildBitCast(b, hidden, LLVMTypeOf(mask), ""));
}

}  // namespace

void work_around_back_end(const Unit& unit, const ir::Target& target) {
  const Builder b = unit.builder();
  for (Value f = LLVMGetFirstFunction(unit.module()); f; f = LLVMGetNextFunction(f)) {
    for (auto* block = LLVMGetFirstBasicBlock(f); block; block = LLVMGetNextBasicBlock(block)) {
      for (Value i = LLVMGetFirstInstruction(block); i; i = LLVMGetNextInstruction(i)) {
        freeze_quotient(b.get(), i);
        if (target.has("avx512f")) hide_store_mask(unit, b.get(), i);
      }
    }
  }
}

}  // namespace tenloom::codegen
