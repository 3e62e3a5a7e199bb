// Emits loads and stores: contiguous, reversed, strided, masked, gathered and scattered.
#include "codegen/llvm/emitter.h"
#include "ir/build.h"
#include "ir/work.h"

namespace tenloom::codegen {

using namespace ir;

/// A vector of indices gives a vector of pointers.
Value Emitter::address(const BufferRef& buffer, Value index) const {
  const Type element = unit_.stored_type(buffer->dtype);
  const Value base = LLVMBuildPointerCast(b(), value_of(buffer), LLVMPointerType(element, 0), "");
  return LLVMBuildGEP2(b(), element, base, &index, 1, "");
}

Value Emitter::reversed(Value vector, int lanes) const {
  if (!vector) return nullptr;
  return permute(vector, vector, lanes, [&](int i) { return lanes - 1 - i; });
}

Value Emitter::masked(std::string_view name, DType dtype, Value pointers, Value mask,
                      Value stored) {
  const Type type = unit_.stored_type(dtype);
  const int64_t alignment = dtype.element().bytes();
  const Value function = unit_.intrinsic(name, {type, LLVMTypeOf(pointers)});
  Values arguments =
      stored ? Values{stored, pointers, mask} : Values{pointers, mask, LLVMConstNull(type)};
  const unsigned after_pointers = stored ? 2 : 1;
  // LLVM 22 moved the alignment from an operand to an attribute.
  const bool is_operand = LLVMCountParams(function) > arguments.size();
  if (is_operand)
    arguments.insert(arguments.begin() + after_pointers, unit_.integer(kInt32, alignment));
  const Value result = call(function, arguments);
  if (!is_operand)
    LLVMAddCallSiteAttribute(result, after_pointers, unit_.attribute("align", alignment));
  return result;
}

Value Emitter::strided_load(const BufferRef& buffer, const Expr& first, int64_t step, int lanes,
                            Value active) {
  // An unmasked load must end at the last lane's element. A masked one touches only active lanes.
  const auto count = static_cast<int>(active ? lanes * step : (lanes - 1) * step + 1);
  const DType dtype = buffer->dtype.with_lanes(count);
  const Type type = unit_.stored_type(dtype);
  const Value pointer =
      LLVMBuildPointerCast(b(), address(buffer, expr(first)), LLVMPointerType(type, 0), "");
  Value run = nullptr;
  if (active) {
    // The elements between the lanes' own get false, from the second vector.
    const Value spread = permute(active, LLVMConstNull(LLVMTypeOf(active)), count,
                                 [&](int i) { return i % step == 0 ? i / step : lanes; });
    run = masked("llvm.masked.load", dtype, pointer, spread, nullptr);
  } else {
    run = LLVMBuildLoad2(b(), type, pointer, "");
    LLVMSetAlignment(run, buffer->dtype.bytes());
  }
  return permute(run, run, lanes, [&](int i) { return i * step; });
}

Value Emitter::access(const BufferRef& buffer, const Expr& index, const Expr& mask, Value stored) {
  const int lanes = index->dtype.lanes;
  const DType dtype = buffer->dtype.with_lanes(lanes);
  const Type type = unit_.stored_type(dtype);
  const Value active = mask ? expr(mask) : nullptr;
  const auto plain = [&](Type moved, Value pointer, Value value) {
    const Value instruction =
        value ? LLVMBuildStore(b(), value, pointer) : LLVMBuildLoad2(b(), moved, pointer, "");
    LLVMSetAlignment(instruction, buffer->dtype.bytes());
    return instruction;
  };
  const auto contiguous = [&](const Expr& first, Value lanes_mask, Value value) {
    const Value pointer =
        LLVMBuildPointerCast(b(), address(buffer, expr(first)), LLVMPointerType(type, 0), "");
    if (!lanes_mask) return plain(type, pointer, value);
    return masked(value ? "llvm.masked.store" : "llvm.masked.load", dtype, pointer, lanes_mask,
                  value);
  };
  if (lanes == 1) return contiguous(index, nullptr, stored);

  const auto* line = index.as<Ramp>();
  if (line && is_int(line->stride, 1)) return contiguous(line->base, active, stored);
  if (line && is_int(line->stride, -1)) {
    const Value result =
        contiguous(line->base - (lanes - 1), reversed(active, lanes), reversed(stored, lanes));
    return stored ? result : reversed(result, lanes);
  }
  // With a short stride, one contiguous load covers every lane.
  const int64_t step = line ? as_int(line->stride).value_or(0) : 0;
  if (!stored && step > 1 && step <= kMaxShuffledStride)
    return strided_load(buffer, line->base, step, lanes, active);
  if (!line || active) {
    const Value all = active ? active : LLVMConstAllOnes(unit_.type(kBool.with_lanes(lanes)));
    return masked(stored ? "llvm.masked.scatter" : "llvm.masked.gather", dtype,
                  address(buffer, expr(index)), all, stored);
  }
  // With a regular stride, scalar loads and stores beat the gather and scatter instructions.
  const Value stride = expr(line->stride);
  Value position = expr(line->base);
  Value gathered = LLVMGetUndef(type);
  for (int lane = 0; lane < lanes; ++lane) {
    const Value number = unit_.integer(kInt32, lane);
    const Value element =
        plain(LLVMGetElementType(type), address(buffer, position),
              stored ? LLVMBuildExtractElement(b(), stored, number, "") : nullptr);
    if (!stored) gathered = LLVMBuildInsertElement(b(), gathered, element, number, "");
    position = LLVMBuildAdd(b(), position, stride, "");
  }
  return gathered;
}

Value Emitter::load(const Load& e) {
  const Value value = access(e.buffer, e.indices[0], e.mask, nullptr);
  return e.dtype.is_bool() ? LLVMBuildIsNotNull(b(), value, "") : value;
}

void Emitter::store(const Store& s) {
  Value value = expr(s.value);
  if (s.value->dtype.is_bool())
    value = LLVMBuildZExt(b(), value, unit_.stored_type(s.value->dtype), "");
  access(s.buffer, s.indices[0], s.mask, value);
}

}  // namespace tenloom::codegen
