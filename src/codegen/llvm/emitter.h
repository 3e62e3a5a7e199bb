// Translates lowered statements and expressions to LLVM IR.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/llvm/unit.h"
#include "ir/function_ref.h"
#include "ir/nodes.h"
#include "lower/steady_state.h"

namespace tenloom::codegen {

/// Writes one LLVM function, which returns 0, or -1 once a failure has been recorded.
class Emitter {
 public:
  /// The entry point of `func`, as a pointer. It takes an array with a slot for each parameter,
  /// which holds a pointer, a double or an int64. The last parameter is the output buffer, and is
  /// the remaining slots themselves.
  static Value emit_entry(const Unit& unit, const ir::PrimFunc& func, const std::string& name);

 private:
  struct Slots {
    ir::BufferRef array;
    std::unordered_map<ir::NodeRef, size_t> positions;
  };

  Emitter(const Unit& unit, const Slots& slots, Value function);

  // emit_function.cpp
  /// The value of a variable or a buffer, which is loaded from its slot if this function lacks it.
  Value value_of(const ir::NodeRef& item) const;
  /// The variables and buffers that a function for `code` must be passed.
  std::vector<ir::NodeRef> parameters_for(const ir::Stmt& code) const;
  /// A function with one parameter for each of `items`, that runs `body`. No buffer that it writes
  /// may overlap another.
  Value emit_function(const std::string& name, const std::vector<ir::NodeRef>& items,
                      ir::FunctionRef<void(Emitter&)> body) const;
  /// Calls a new function that runs `code`, and gives its status.
  Value call_outlined(const std::string& name, const ir::Stmt& code);
  void emit_sequence(const ir::Seq& s);
  /// Outlines the steps, in parts that are small enough to take their buffers as parameters.
  void emit_in_parts(std::span<const ir::Stmt> steps, size_t max_steps);
  void parallel_loop(const ir::For& loop);

  // emit_stmt.cpp
  void stmt(const ir::Stmt& s);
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

  Value successor(Value counter) const;
  void serial_loop(const ir::For& loop, Value begin, Value end);
  /// Emits one iteration of the slow path or a loop of the fast one, from the loop's current
  /// counter. Gives the counter after that.
  Value steady_iterations(const ir::For& loop, const lower::SteadyState& state, Value end);
  void while_loop(const ir::While& loop);
  void assertion(const ir::Assert& s);
  void branch(const ir::If& s);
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
  const Slots& slots_;
  Value function_;
  Builder builder_;
  std::unordered_map<ir::NodeRef, Value> values_;
  int64_t stack_bytes_ = 0;
};

/// A variable's type, or a pointer for a buffer.
Type type_of(const Unit& unit, const ir::NodeRef& item);

}  // namespace tenloom::codegen
