// Translates lowered statements and expressions to LLVM IR.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/llvm/unit.h"
#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::codegen {

/// Writes one LLVM function, which returns 0, or -1 once a failure has been recorded.
class Emitter {
 public:
  /// A function with one parameter for each variable or buffer in `items`, that runs `body`.
  /// No buffer that it writes may overlap another.
  static Value emit_function(const Unit& unit, const std::string& name,
                             const std::vector<ir::NodeRef>& items,
                             ir::FunctionRef<void(Emitter&)> body);

  // emit_stmt.cpp
  void stmt(const ir::Stmt& s);

 private:
  Emitter(const Unit& unit, Value function);

  LLVMBuilderRef b() const { return builder_.get(); }
  LLVMBasicBlockRef new_block() const;
  void move_to(LLVMBasicBlockRef block) const { LLVMPositionBuilderAtEnd(b(), block); }
  Value call(Value function, Values arguments) const {
    return build_call(b(), function, std::move(arguments));
  }
  /// Emits an early return for when `failed` holds. `record` emits the code that reports the error,
  /// and gives the status to return.
  void fail_if(Value failed, ir::FunctionRef<Value()> record);
  Value stack_memory(Type type);

  void serial_loop(const ir::For& loop, Value begin, Value end);
  void parallel_loop(const ir::For& loop);
  void while_loop(const ir::While& loop);
  void assertion(const ir::Assert& s);
  void branch(const ir::If& s);
  void emit_sequence(const ir::Seq& s);
  void allocate(const ir::Allocate& s);

  // emit_expr.cpp
  Value expr(const ir::Expr& e);
  Value splat(Value scalar, int lanes) const;
  /// A shuffle of `lanes` lanes, whose lane `i` is lane `pick(i)` of `x` followed by `y`.
  Value permute(Value x, Value y, int lanes, ir::FunctionRef<int64_t(int)> pick) const;
  Value ramp(const ir::Ramp& e);
  Value convert(Value value, DType from, DType to) const;
  Value binary(const ir::Binary& e);
  Value intrinsic(const ir::Call& e);
  Value if_then_else_by_branch(const ir::Call& e);
  Value any_lane(Value mask, int lanes) const;
  Value check_index(const ir::Call& e);
  Value dot(const ir::Call& e);

  // emit_calls.cpp
  Value call_pointer(Value pointer, Type result, Values arguments, const char* name = "") const;
  /// Calls the member of KernelSupport at this offset.
  Value call_support(size_t offset, Type result, Values arguments, const char* name = "") const;
  void fail_unless_zero(Value status);
  Value tensor_view(const ir::Call& e);
  /// An argument of a packed call, as a TenloomValue.
  Value pack(const ir::Expr& argument);
  Value call_packed(const ir::Call& e);
  /// The address of a C function.
  Value find_symbol(const ir::Expr& name);
  Value call_extern(const ir::Call& e);

  // emit_memory.cpp
  Value address(const ir::BufferRef& buffer, Value index) const;
  Value reversed(Value vector, int lanes) const;
  /// Calls the masked memory intrinsic `name`. It writes `stored`, or reads if that is null.
  Value masked(std::string_view name, DType dtype, Value pointers, Value mask, Value stored);
  /// Reads elements `step` apart with one contiguous load and a shuffle. `active` may be null.
  Value strided_load(const ir::BufferRef& buffer, const ir::Expr& first, int64_t step, int lanes,
                     Value active);
  /// Reads the elements at `index`, or writes `stored` to them if that is not null.
  Value access(const ir::BufferRef& buffer, const ir::Expr& index, const ir::Expr& mask,
               Value stored);
  Value load(const ir::Load& e);
  void store(const ir::Store& s);

  const Unit& unit_;
  Value function_;
  Builder builder_;
  std::unordered_map<ir::NodeRef, Value> values_;
  int64_t stack_bytes_ = 0;
};

/// A variable's type, or a pointer for a buffer.
Type type_of(const Unit& unit, const ir::NodeRef& item);

}  // namespace tenloom::codegen
