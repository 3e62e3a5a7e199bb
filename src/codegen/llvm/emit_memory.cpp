#include "codegen/llvm/emitter.h"
#include "ir/build.h"
#include "ir/work.h"

namespace tenloom::codegen {

using namespace ir;

/// A vector of indices gives a vector of pointers.
Value Emitter::address(const BufferRef& buffer, Value index) const {
  const Type element = unit_.stored_type(buffer->dtype);
  const Value base = LLVMBuildPointerCast(b(), values_.at(buffer), LLVMPointerType(element, 0), "");
  return LLVMBuildGEP2(b(), element, base, &index, 1, "");
}

Value Emitter::reversed(Value vector, int lanes) const {
  if (!vector) return nullptr;
  std::vector<int64_t> order;
  for (int lane = lanes - 1; lane >= 0; --lane) order.push_back(lane);
  return LLVMBuildShuffleVector(b(), vector, vector, unit_.lane_numbers(order), "");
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

Value Emitter::every_nth(const BufferRef& buffer, const Expr& first, int64_t step, int lanes,
                         Value active) {
  // Unmasked, it ends with the last lane. Masked, it touches only the active ones.
  const auto count = static_cast<int>(active ? lanes * step : (lanes - 1) * step + 1);
  const DType dtype = buffer->dtype.with_lanes(count);
  const Type type = unit_.stored_type(dtype);
  const Value pointer =
      LLVMBuildPointerCast(b(), address(buffer, expr(first)), LLVMPointerType(type, 0), "");
  Value run = nullptr;
  std::vector<int64_t> picks;
  if (active) {
    for (int i = 0; i < count; ++i) picks.push_back(i % step == 0 ? i / step : lanes);
    const Value spread = LLVMBuildShuffleVector(b(), active, LLVMConstNull(LLVMTypeOf(active)),
                                                unit_.lane_numbers(picks), "");
    run = masked("llvm.masked.load", dtype, pointer, spread, nullptr);
  } else {
    run = LLVMBuildLoad2(b(), type, pointer, "");
    LLVMSetAlignment(run, buffer->dtype.bytes());
  }
  picks.clear();
  for (int lane = 0; lane < lanes; ++lane) picks.push_back(lane * step);
  return LLVMBuildShuffleVector(b(), run, run, unit_.lane_numbers(picks), "");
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
  const auto run_from = [&](const Expr& first, Value lanes_mask, Value value) {
    const Value pointer =
        LLVMBuildPointerCast(b(), address(buffer, expr(first)), LLVMPointerType(type, 0), "");
    if (!lanes_mask) return plain(type, pointer, value);
    return masked(value ? "llvm.masked.store" : "llvm.masked.load", dtype, pointer, lanes_mask,
                  value);
  };
  if (lanes == 1) return run_from(index, nullptr, stored);

  const auto* line = index.as<Ramp>();
  if (line && is_int(line->stride, 1)) return run_from(line->base, active, stored);
  if (line && is_int(line->stride, -1)) {
    const Value result =
        run_from(line->base - (lanes - 1), reversed(active, lanes), reversed(stored, lanes));
    return stored ? result : reversed(result, lanes);
  }
  // With a short stride, one run holds every lane.
  if (const int64_t step = line && !stored ? as_int(line->stride).value_or(0) : 0;
      step > 1 && step <= kMaxShuffledStride) {
    return every_nth(buffer, line->base, step, lanes, active);
  }
  if (!line || active) {
    const Value all = active ? active : LLVMConstAllOnes(unit_.type(kBool.with_lanes(lanes)));
    return masked(stored ? "llvm.masked.scatter" : "llvm.masked.gather", dtype,
                  address(buffer, expr(index)), all, stored);
  }
  // With a regular stride, single moves beat the gather and scatter instructions.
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
