// Creates the types, constants and function declarations of an LLVM module.
#include "codegen/llvm/unit.h"

#include "ir/traverse.h"

namespace tenloom::codegen {

namespace {

Value zeroed_global(LLVMModuleRef module, Type type) {
  const Value variable = LLVMAddGlobal(module, type, "");
  LLVMSetInitializer(variable, LLVMConstNull(type));
  LLVMSetLinkage(variable, LLVMPrivateLinkage);
  return variable;
}

}  // namespace

Unit::Unit(ir::Target target)
    : target_(std::move(target)),
      context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext("tenloom", context())),
      state_(zeroed_global(module(), LLVMArrayType(pointer(), 2))) {}

Type Unit::type(DType dtype) const {
  if (dtype == DType()) return no_value();
  if (dtype.is_vector()) return LLVMVectorType(type(dtype.element()), dtype.lanes);
  if (dtype == kHandle) return LLVMPointerType(type(kInt8), 0);
  if (dtype == kFloat32) return LLVMFloatTypeInContext(context());
  if (dtype == kFloat64) return LLVMDoubleTypeInContext(context());
  return LLVMIntTypeInContext(context(), dtype.is_bool() ? 1 : dtype.bits);
}

Type Unit::structure(Types fields) const {
  return LLVMStructTypeInContext(context(), fields.data(), fields.size(), 0);
}

Value Unit::integer(DType dtype, int64_t value) const {
  return LLVMConstInt(type(dtype), value, dtype.is_signed() ? 1 : 0);
}

Value Unit::lane_numbers(const std::vector<int64_t>& numbers) const {
  Values lanes = ir::transformed(numbers, [this](int64_t n) { return integer(kInt32, n); });
  return LLVMConstVector(lanes.data(), lanes.size());
}

Value Unit::global(Value constant) const {
  const Value variable = LLVMAddGlobal(module(), LLVMTypeOf(constant), "");
  LLVMSetInitializer(variable, constant);
  LLVMSetGlobalConstant(variable, 1);
  LLVMSetLinkage(variable, LLVMPrivateLinkage);
  LLVMSetUnnamedAddress(variable, LLVMGlobalUnnamedAddr);
  return LLVMConstPointerCast(variable, pointer());
}

Value Unit::variable() const { return zeroed_global(module(), pointer()); }

Value Unit::text(std::string_view bytes) const {
  return global(LLVMConstStringInContext(context(), bytes.data(), bytes.size(), 0));
}

Value Unit::define(const std::string& name, Type result, Types parameters) const {
  const Type signature = LLVMFunctionType(result, parameters.data(), parameters.size(), 0);
  const Value function = LLVMAddFunction(module(), name.c_str(), signature);
  LLVMSetLinkage(function, LLVMInternalLinkage);
  mark(function, "nounwind");
  constexpr std::string_view kKey = "tune-cpu";
  constexpr std::string_view kTuning = "generic";
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                          LLVMCreateStringAttribute(context(), kKey.data(), kKey.size(),
                                                    kTuning.data(), kTuning.size()));
  return function;
}

Value Unit::import(const std::string& name, Type result, Types parameters) const {
  if (const Value known = LLVMGetNamedFunction(module(), name.c_str())) return known;
  const Value function = define(name, result, std::move(parameters));
  LLVMSetLinkage(function, LLVMExternalLinkage);
  // LLVM must not swap one library function for another that was not provided.
  mark(function, "nobuiltin");
  return function;
}

Value Unit::intrinsic(std::string_view name, Types overloads) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  if (id == 0) bug("LLVM has no intrinsic ", name);
  return LLVMGetIntrinsicDeclaration(module(), id, overloads.data(), overloads.size());
}

Value Unit::math_function(const std::string& name, DType dtype, size_t arity) const {
  const Type result = type(dtype);
  if (!dtype.is_vector()) {
    const Value function =
        import(dtype == kFloat32 ? name + 'f' : name, result, Types(arity, result));
    mark_pure(function);
    return function;
  }
  const std::string own_name = concat("lanewise.", name, '.', dtype);
  if (const Value known = LLVMGetNamedFunction(module(), own_name.c_str())) return known;
  const Value function = define(own_name, result, Types(arity, result));
  mark_pure(function);
  mark(function, "noinline");

  // The lanes go through memory, since a call would spill every vector register anyway.
  const Builder owned = builder();
  LLVMBuilderRef b = owned.get();
  const Type element = type(dtype.element());
  LLVMPositionBuilderAtEnd(b, LLVMAppendBasicBlockInContext(context(), function, ""));
  Values arrays;
  for (unsigned i = 0; i < arity; ++i) {
    arrays.push_back(LLVMBuildAlloca(b, result, ""));
    LLVMBuildStore(b, LLVMGetParam(function, i), arrays.back());
  }
  LLVMBasicBlockRef before = LLVMGetInsertBlock(b);
  LLVMBasicBlockRef loop = LLVMAppendBasicBlockInContext(context(), function, "");
  LLVMBasicBlockRef done = LLVMAppendBasicBlockInContext(context(), function, "");
  LLVMBuildBr(b, loop);
  LLVMPositionBuilderAtEnd(b, loop);
  Value lane = LLVMBuildPhi(b, type(kIndex), "");
  const auto place = [&](Value array) {
    return LLVMBuildGEP2(
        b, element, LLVMBuildPointerCast(b, array, LLVMPointerType(element, 0), ""), &lane, 1, "");
  };
  const Values operands =
      ir::transformed(arrays, [&](Value a) { return LLVMBuildLoad2(b, element, place(a), ""); });
  LLVMBuildStore(b, build_call(b, math_function(name, dtype.element(), arity), operands),
                 place(arrays[0]));
  Value first = integer(kIndex, 0);
  Value next = LLVMBuildAdd(b, lane, integer(kIndex, 1), "");
  LLVMAddIncoming(lane, &first, &before, 1);
  LLVMAddIncoming(lane, &next, &loop, 1);
  LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLT, next, integer(kIndex, dtype.lanes), ""), loop,
                  done);
  LLVMPositionBuilderAtEnd(b, done);
  LLVMBuildRet(b, LLVMBuildLoad2(b, result, arrays[0], ""));
  return function;
}

LLVMAttributeRef Unit::attribute(std::string_view name, uint64_t value) const {
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  return kind == 0 ? nullptr : LLVMCreateEnumAttribute(context(), kind, value);
}

void Unit::mark(Value function, std::string_view name, LLVMAttributeIndex index) const {
  LLVMAddAttributeAtIndex(function, index, attribute(name));
}

void Unit::mark_pure(Value function) const {
  // LLVM 16 replaced `readnone` by `memory`, whose value of zero means no access.
  mark(function, attribute("memory") ? "memory" : "readnone");
  mark(function, "willreturn");
}

Value build_call(LLVMBuilderRef builder, Value function, Values arguments) {
  return LLVMBuildCall2(builder, LLVMGlobalGetValueType(function), function, arguments.data(),
                        arguments.size(), "");
}

}  // namespace tenloom::codegen
