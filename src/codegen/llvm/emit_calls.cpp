// Emits the calls out of a kernel: to the runtime, to registered functions and to C.
#include <bit>

#include "codegen/llvm/emitter.h"
#include "ir/build.h"
#include "ir/device_calls.h"
#include "ir/traverse.h"
#include "runtime/kernel_support.h"
#include "runtime/text.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

Value aggregate(const Unit& unit, LLVMBuilderRef b, const Values& fields) {
  Value whole = LLVMGetUndef(unit.structure(transformed(fields, LLVMTypeOf)));
  for (unsigned i = 0; i < fields.size(); ++i)
    whole = LLVMBuildInsertValue(b, whole, fields[i], i, "");
  return whole;
}

/// The dtype in which a TenloomValue holds a number of this dtype.
DType payload_of(DType dtype) { return dtype.is_float() ? kFloat64 : kInt64; }

TenloomTag tag_of(DType dtype) {
  if (dtype == DType()) return kTenloomNone;
  if (dtype == kHandle) return kTenloomPointer;
  return dtype.is_float() ? kTenloomFloat : kTenloomInt;
}

}  // namespace

Value Emitter::call_pointer(Value pointer, Type result, Values arguments, const char* name) const {
  Types parameters = transformed(arguments, LLVMTypeOf);
  const Type signature = LLVMFunctionType(result, parameters.data(), parameters.size(), 0);
  const Value callee = LLVMBuildPointerCast(b(), pointer, LLVMPointerType(signature, 0), "");
  return LLVMBuildCall2(b(), signature, callee, arguments.data(), arguments.size(), name);
}

Value Emitter::call_support(size_t offset, Type result, Values arguments, const char* name) const {
  const auto pointer_at = [this](Value place) {
    return LLVMBuildLoad2(b(), unit_.pointer(),
                          LLVMBuildPointerCast(b(), place, LLVMPointerType(unit_.pointer(), 0), ""),
                          "");
  };
  Value position = unit_.integer(kIndex, static_cast<int64_t>(offset));
  const Value member =
      LLVMBuildGEP2(b(), unit_.type(kInt8), pointer_at(unit_.state()), &position, 1, "");
  return call_pointer(pointer_at(member), result, std::move(arguments), name);
}

void Emitter::fail_unless_zero(Value status) {
  fail_if(LLVMBuildIsNotNull(b(), status, ""), [&] { return status; });
}

// Builds a DLTensor on the stack. The fields below are in the order of that struct.
Value Emitter::tensor_view(const Call& e) {
  const auto stored = [this](const Values& fields) {
    const Value contents = aggregate(unit_, b(), fields);
    const Value memory = stack_memory(LLVMTypeOf(contents));
    LLVMBuildStore(b(), contents, memory);
    return LLVMBuildPointerCast(b(), memory, unit_.pointer(), "");
  };
  const Values numbers =
      transformed(std::span(e.args).subspan(1), [this](const Expr& x) { return expr(x); });
  const Values extents(numbers.begin(), numbers.begin() + std::ssize(numbers) / 2);
  const Values strides(numbers.begin() + std::ssize(extents), numbers.end());
  const DType dtype = e.args[0].as<Address>()->buffer->dtype;
  return stored({expr(e.args[0]), unit_.integer(kInt32, kDLCPU), unit_.integer(kInt32, 0),
                 unit_.integer(kInt32, std::ssize(extents)),
                 unit_.integer(kUInt32, std::bit_cast<uint32_t>(dtype)), stored(extents),
                 stored(strides), unit_.integer(kUInt64, 0)});
}

Value Emitter::pack(const Expr& argument) {
  const DType dtype = argument->dtype;
  const Type word = unit_.type(kInt64);
  const Value value = expr(argument);
  const Value payload =
      dtype == kHandle ? LLVMBuildPtrToInt(b(), value, word, "")
                       : LLVMBuildBitCast(b(), convert(value, dtype, payload_of(dtype)), word, "");
  TenloomTag tag = dtype.is_bool() ? kTenloomBool : tag_of(dtype);
  Value flags = unit_.integer(kUInt32, 0);
  if (const Call* view = as_call(argument, Intrinsic::kTensorView)) {
    tag = kTenloomDLTensor;
    if (!view->args[0].as<Address>()->writes) flags = unit_.integer(kUInt32, kTenloomReadOnly);
  } else if (argument.as<StringImm>()) {
    tag = kTenloomCString;
  } else if (dtype == kUInt64) {
    const Value is_large = LLVMBuildICmp(b(), LLVMIntSLT, payload, LLVMConstNull(word), "");
    flags = LLVMBuildSelect(b(), is_large, unit_.integer(kUInt32, kTenloomUnsigned), flags, "");
  }
  return aggregate(unit_, b(), {unit_.integer(kInt32, tag), flags, payload});
}

Value Emitter::call_packed(const Call& e) {
  // One array on the stack holds the arguments, and then the result.
  Values values =
      transformed(std::span(e.args).subspan(1), [this](const Expr& arg) { return pack(arg); });
  const auto count = static_cast<unsigned>(values.size());
  values.push_back(aggregate(unit_, b(),
                             {unit_.integer(kInt32, tag_of(e.dtype)), unit_.integer(kUInt32, 0),
                              unit_.integer(kInt64, 0)}));
  const Value contents = aggregate(unit_, b(), values);
  const Value memory = stack_memory(LLVMTypeOf(contents));
  LLVMBuildStore(b(), contents, memory);
  const Value result = LLVMBuildStructGEP2(b(), LLVMTypeOf(contents), memory, count, "");
  fail_unless_zero(call_support(offsetof(KernelSupport, call_global), unit_.type(kInt32),
                                {expr(e.args[0]), memory, unit_.integer(kInt32, count), result},
                                "call_global"));
  if (e.dtype == DType()) return nullptr;
  const Value payload =
      LLVMBuildExtractValue(b(), LLVMBuildLoad2(b(), LLVMTypeOf(values.back()), result, ""), 2, "");
  if (e.dtype == kHandle) return LLVMBuildIntToPtr(b(), payload, unit_.pointer(), "");
  return convert(LLVMBuildBitCast(b(), payload, unit_.type(payload_of(e.dtype)), ""),
                 payload_of(e.dtype), e.dtype);
}

// The symbol is looked up at its first call, so that a missing one is an error and not a failure to
// link, and its name need not be one that a linker accepts.
Value Emitter::find_symbol(const Expr& name) {
  const Value known = unit_.variable();
  const auto atomic = [](Value access) {
    LLVMSetOrdering(access, LLVMAtomicOrderingMonotonic);
    LLVMSetAlignment(access, sizeof(void*));
    return access;
  };
  LLVMBasicBlockRef lookup = new_block();
  LLVMBasicBlockRef ready = new_block();
  LLVMBuildCondBr(b(),
                  LLVMBuildIsNull(b(), atomic(LLVMBuildLoad2(b(), unit_.pointer(), known, "")), ""),
                  lookup, ready);
  move_to(lookup);
  const Value found = call_support(offsetof(KernelSupport, find_symbol), unit_.pointer(),
                                   {expr(name)}, "find_symbol");
  fail_if(LLVMBuildIsNull(b(), found, ""), [this] { return unit_.integer(kInt32, -1); });
  atomic(LLVMBuildStore(b(), found, known));
  LLVMBuildBr(b(), ready);
  move_to(ready);
  return atomic(LLVMBuildLoad2(b(), unit_.pointer(), known, ""));
}

Value Emitter::call_extern(const Call& e) {
  if (device_op_of(e) == DeviceOp::kBarrier)
    fail(ErrorKind::kValue,
         "tvm_storage_sync is for a GPU's kernel: a CPU runs bound loops in turn");
  const Value imported = unit_.imported_function(e.args[0].as<StringImm>()->value);
  const Value callee = imported ? imported : find_symbol(e.args[0]);

  const Values arguments = transformed(std::span(e.args).subspan(1), [this](const Expr& arg) {
    // C's callers widen small integers.
    return expr(arg->dtype.bits < 32 ? cast(kInt32, arg) : arg);
  });
  const Value result = call_pointer(callee, unit_.type(e.dtype), arguments);
  // If it were inlined, a call whose types differ slightly from the function's would be undefined.
  if (imported)
    LLVMAddCallSiteAttribute(result, LLVMAttributeFunctionIndex, unit_.attribute("noinline"));
  return result;
}

}  // namespace tenloom::codegen
