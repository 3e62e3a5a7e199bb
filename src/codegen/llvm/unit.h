// A wrapper of an LLVM module, with helpers for types, constants and declarations.
#pragma once

#include <llvm-c/Core.h>

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/llvm/handles.h"
#include "ir/target.h"
#include "tenloom/dtype.h"

namespace tenloom::codegen {

using Value = LLVMValueRef;
using Values = std::vector<Value>;
using Type = LLVMTypeRef;
using Types = std::vector<Type>;
using Builder = Owned<LLVMBuilderRef, LLVMDisposeBuilder>;

/// An LLVM module under construction, with its types and declarations. Pointers are typed as
/// LLVM 14 needs them; later versions ignore that.
class Unit {
 public:
  explicit Unit(ir::Target target);

  const ir::Target& target() const { return target_; }
  LLVMContextRef context() const { return context_.get(); }
  LLVMModuleRef module() const { return module_.get(); }
  Builder builder() const { return Builder(LLVMCreateBuilderInContext(context())); }

  /// In registers a bool is one bit, and a float16 or bfloat16 is an i16.
  Type type(DType dtype) const;
  Type stored_type(DType dtype) const {
    return type(dtype.is_bool() ? kUInt8.with_lanes(dtype.lanes) : dtype);
  }
  Type pointer() const { return type(kHandle); }
  Type no_value() const { return LLVMVoidTypeInContext(context()); }
  Type structure(Types fields) const;

  Value integer(DType dtype, int64_t value) const;
  /// A vector of i32, as a shuffle takes.
  Value lane_numbers(const std::vector<int64_t>& numbers) const;
  /// A pointer to a private constant.
  Value global(Value constant) const;
  Value text(std::string_view bytes) const;

  /// A function with internal linkage, whose name LLVM makes unique.
  Value define(const std::string& name, Type result, Types parameters) const;
  /// A private pointer that starts out null.
  Value variable() const;
  /// The library's LibraryState.
  Value state() const { return state_; }
  Value intrinsic(std::string_view name, Types overloads) const;
  /// A function of the C math library, or one that applies it to each lane.
  Value math_function(const std::string& name, DType dtype, size_t arity) const;

  /// Links in the user's LLVM IR. It must come before anything else is added. Error messages start
  /// with `user`, the name of the public function that was called.
  void link(const std::string& source, const std::string& user);
  /// Whether the IR that was linked in defines this function.
  bool defines(const std::string& name) const { return imported_.contains(name); }
  /// The function of this name in the IR that was linked in, or null.
  Value imported_function(const std::string& name) const;

  /// Null if this version of LLVM has no such attribute.
  LLVMAttributeRef attribute(std::string_view name, uint64_t value = 0) const;
  void mark(Value function, std::string_view name,
            LLVMAttributeIndex index = LLVMAttributeFunctionIndex) const;

 private:
  ir::Target target_;
  Value import(const std::string& name, Type result, Types parameters) const;
  void mark_pure(Value function) const;

  Owned<LLVMContextRef, LLVMContextDispose> context_;
  Owned<LLVMModuleRef, LLVMDisposeModule> module_;
  Value state_;
  std::set<std::string> imported_;
  std::string errors_;
};

Value build_call(LLVMBuilderRef builder, Value function, Values arguments);

}  // namespace tenloom::codegen
