// Emits statements: loops, branches, assertions and allocations.
#include "codegen/llvm/emitter.h"
#include "codegen/llvm/workarounds.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/work.h"
#include "runtime/kernel_support.h"
#include "runtime/memory.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

bool is_passed_as_tensor(const BufferRef& buffer, const Allocate& scope) {
  bool found = false;
  if (!scope.has_effects) return found;
  for_each<Call>(
      &scope, [&](const Call& c) { found |= c.op == Intrinsic::kTensorView && uses(&c, buffer); });
  return found;
}

}  // namespace

LLVMBasicBlockRef Emitter::new_block() const {
  return LLVMAppendBasicBlockInContext(unit_.context(), function_, "");
}

void Emitter::fail_if(Value failed, FunctionRef<Value()> record) {
  LLVMBasicBlockRef failure = new_block();
  LLVMBasicBlockRef success = new_block();
  LLVMBuildCondBr(b(), failed, failure, success);
  move_to(failure);
  LLVMBuildRet(b(), record());
  move_to(success);
}

Value Emitter::stack_memory(Type type) {
  const Builder entry = unit_.builder();
  LLVMPositionBuilderBefore(entry.get(),
                            LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(function_)));
  const Value memory = LLVMBuildAlloca(entry.get(), type, "");
  LLVMSetAlignment(memory, kAlignment);
  return memory;
}

Value Emitter::successor(Value counter) const {
  return LLVMBuildNSWAdd(b(), counter, unit_.integer(kIndex, 1), "");
}

void Emitter::serial_loop(const For& loop, Value begin, Value end) {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(b());
  LLVMBasicBlockRef top = new_block();
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(b(), LLVMBuildICmp(b(), LLVMIntSLT, begin, end, ""), top, after);
  move_to(top);
  const Value counter = LLVMBuildPhi(b(), unit_.type(kIndex), "");
  values_[loop.var] = counter;
  Value next = nullptr;
  if (const auto state = lower::steady_state_of(loop)) {
    next = steady_iterations(loop, *state, end);
  } else {
    stmt(loop.body);
    next = successor(counter);
  }
  LLVMBasicBlockRef bottom = LLVMGetInsertBlock(b());
  LLVMAddIncoming(counter, &begin, &before, 1);
  LLVMAddIncoming(counter, &next, &bottom, 1);
  const Value back_edge =
      LLVMBuildCondBr(b(), LLVMBuildICmp(b(), LLVMIntNE, next, end, ""), top, after);
  work_around_vectorizer(unit_, loop, back_edge);
  weigh_loop(unit_, loop, back_edge);
  LLVMMoveBasicBlockAfter(after, bottom);
  move_to(after);
}

Value Emitter::steady_iterations(const For& loop, const lower::SteadyState& state, Value end) {
  const Value counter = values_[loop.var];
  const Value condition = expr(state.condition);
  LLVMBasicBlockRef fast = new_block();
  LLVMBasicBlockRef slow = new_block();
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(b(), condition, fast, slow);

  move_to(fast);
  Value stop = end;
  if (state.trips) {
    const Value limit = expr(loop.var + state.trips);
    stop = LLVMBuildSelect(b(), LLVMBuildICmp(b(), LLVMIntSLT, limit, end, ""), limit, end, "");
  }
  serial_loop(*with(loop, [&](For& inner) { inner.body = state.fast; }), counter, stop);
  fast = LLVMGetInsertBlock(b());
  LLVMBuildBr(b(), after);

  LLVMMoveBasicBlockAfter(slow, fast);
  move_to(slow);
  values_[loop.var] = counter;
  stmt(state.slow);
  Value following = successor(counter);
  slow = LLVMGetInsertBlock(b());
  LLVMBuildBr(b(), after);

  LLVMMoveBasicBlockAfter(after, slow);
  move_to(after);
  const Value next = LLVMBuildPhi(b(), unit_.type(kIndex), "");
  LLVMAddIncoming(next, &stop, &fast, 1);
  LLVMAddIncoming(next, &following, &slow, 1);
  return next;
}

void Emitter::while_loop(const While& loop) {
  LLVMBasicBlockRef test = new_block();
  LLVMBasicBlockRef body = new_block();
  LLVMBasicBlockRef after = new_block();
  LLVMBuildBr(b(), test);
  move_to(test);
  const Value continues = expr(loop.condition);
  LLVMBuildCondBr(b(), continues, body, after);
  move_to(body);
  stmt(loop.body);
  LLVMBuildBr(b(), test);
  move_to(after);
}

void Emitter::assertion(const Assert& s) {
  fail_if(LLVMBuildNot(b(), expr(s.condition), ""), [&] {
    return call_support(offsetof(KernelSupport, raise), unit_.type(kInt32),
                        {unit_.text(s.error), unit_.text(s.message)});
  });
}

void Emitter::branch(const If& s) {
  const Value condition = expr(s.condition);
  LLVMBasicBlockRef then_block = new_block();
  LLVMBasicBlockRef else_block = new_block();
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(b(), condition, then_block, else_block);
  for (const auto& [block, code] :
       {std::pair(then_block, s.then_case), std::pair(else_block, s.else_case)}) {
    move_to(block);
    if (code) stmt(code);
    LLVMBuildBr(b(), after);
  }
  LLVMMoveBasicBlockAfter(after, LLVMGetInsertBlock(b()));
  move_to(after);
}

// Small buffers go on the stack, and others in the scratch arena. On a failure or a return nothing
// is popped from the arena, since the runtime unwinds it.
void Emitter::allocate(const Allocate& s) {
  constexpr int64_t kLargestOnStack = int64_t{16} << 10;
  constexpr int64_t kStackBudget = int64_t{128} << 10;
  Value first_pushed = nullptr;
  for (const BufferRef& buffer : s.buffers) {
    const int64_t item = buffer->dtype.bytes();
    const int64_t count = as_int(buffer->shape[0]).value_or(kLargestOnStack + 1);
    // A callback may keep a tensor that it is passed, so that memory must not be on the stack.
    if (count <= kLargestOnStack / item && stack_bytes_ < kStackBudget &&
        buffer->scope != kOnDevice && !is_passed_as_tensor(buffer, s)) {
      stack_bytes_ += count * item;
      const Value memory = stack_memory(LLVMArrayType(unit_.stored_type(buffer->dtype), count));
      values_[buffer] = LLVMBuildPointerCast(b(), memory, unit_.pointer(), "");
      continue;
    }
    const Value memory = call_support(offsetof(KernelSupport, push_scratch), unit_.pointer(),
                                      {expr(buffer->shape[0] * item)}, "scratch");
    LLVMAddCallSiteAttribute(memory, LLVMAttributeReturnIndex, unit_.attribute("noalias"));
    fail_if(LLVMBuildIsNull(b(), memory, ""), [this] { return unit_.integer(kInt32, -1); });
    values_[buffer] = memory;
    if (!first_pushed) first_pushed = memory;
  }
  stmt(s.body);
  if (first_pushed)
    call_support(offsetof(KernelSupport, pop_scratch), unit_.no_value(), {first_pushed});
}

void Emitter::stmt(const Stmt& s) {
  switch (s->kind) {
    case Kind::kStore: return store(*s.as<Store>());
    case Kind::kBind: {
      const Value value = expr(s.as<Bind>()->value);
      values_[s.as<Bind>()->var] = value;
      return stmt(s.as<Bind>()->body);
    }
    case Kind::kFor: {
      const For& loop = *s.as<For>();
      if (loop.mode == LoopKind::kParallel) return parallel_loop(loop);
      return serial_loop(loop, unit_.integer(kIndex, 0), expr(loop.extent));
    }
    case Kind::kWhile: return while_loop(*s.as<While>());
    case Kind::kAssert: return assertion(*s.as<Assert>());
    case Kind::kReturn: LLVMBuildRet(b(), unit_.integer(kInt32, 0)); return move_to(new_block());
    case Kind::kIf: return branch(*s.as<If>());
    case Kind::kSeq: return emit_sequence(*s.as<Seq>());
    case Kind::kAllocate: return allocate(*s.as<Allocate>());
    case Kind::kEvaluate: expr(s.as<Evaluate>()->value); return;
    default: bug("a ", name_of(s->kind), " survived lowering");
  }
}

}  // namespace tenloom::codegen
