// Emits each kernel's entry points, which unpack an array of slots, and the table that lists them.
#include "codegen/llvm/library_table.h"

#include "codegen/llvm/emitter.h"
#include "ir/traverse.h"
#include "runtime/model_plan.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

/// Loads a parameter from its slot, which holds a pointer, a double or an int64.
Value value_in_slot(const Unit& unit, LLVMBuilderRef b, const NodeRef& param, Value place) {
  const auto* scalar = param.as<Var>();
  const Type wanted = type_of(unit, param);
  Type stored = wanted;
  if (scalar) stored = unit.type(scalar->dtype.is_float() ? kFloat64 : kInt64);
  const Value value =
      LLVMBuildLoad2(b, stored, LLVMBuildPointerCast(b, place, LLVMPointerType(stored, 0), ""), "");
  if (stored == wanted) return value;
  return scalar->dtype.is_float() ? LLVMBuildFPTrunc(b, value, wanted, "")
                                  : LLVMBuildTrunc(b, value, wanted, "");
}

/// An entry point that takes the array of slots and calls `func`. The last parameter of `func` is
/// its output buffer, and gets the address of the remaining slots.
Value emit_entry(const Unit& unit, const PrimFunc& func, const std::string& name) {
  const Value body = Emitter::emit_function(unit, name + ".body", func.params,
                                            [&](Emitter& e) { e.stmt(func.body); });
  const Type slot = unit.type(kInt64);
  const Value entry = unit.define(name, unit.type(kInt32), {LLVMPointerType(slot, 0)});
  const Builder b = unit.builder();
  LLVMPositionBuilderAtEnd(b.get(), LLVMAppendBasicBlockInContext(unit.context(), entry, ""));
  Values arguments;
  for (const NodeRef& param : func.params) {
    Value position = unit.integer(kInt64, std::ssize(arguments));
    const Value place = LLVMBuildGEP2(b.get(), slot, LLVMGetParam(entry, 0), &position, 1, "");
    arguments.push_back(param == func.params.back()
                            ? LLVMBuildPointerCast(b.get(), place, unit.pointer(), "")
                            : value_in_slot(unit, b.get(), param, place));
  }
  LLVMBuildRet(b.get(), build_call(b.get(), body, arguments));
  return LLVMConstPointerCast(entry, unit.pointer());
}

void export_getter(const Unit& unit, const std::string& name, Value data) {
  const Value getter = unit.define(name, unit.pointer(), {});
  LLVMSetLinkage(getter, LLVMExternalLinkage);
  const Builder b = unit.builder();
  LLVMPositionBuilderAtEnd(b.get(), LLVMAppendBasicBlockInContext(unit.context(), getter, ""));
  LLVMBuildRet(b.get(), data);
}

}  // namespace

void emit_library(const Unit& unit, const std::vector<LoweredKernel>& kernels, const Target& target,
                  const Exports& exports) {
  Manifest manifest{target.architecture, target.features, {}, exports.device_code};
  Values entries;
  for (const LoweredKernel& kernel : kernels) {
    // Users' names stay in the manifest, where they cannot be taken for symbols.
    const std::string name = concat("kernel", manifest.signatures.size());
    entries.push_back(emit_entry(unit, *kernel.derive, name + ".derive"));
    entries.push_back(emit_entry(unit, *kernel.run, name + ".run"));
    manifest.signatures.push_back(kernel.signature);
  }
  const std::string encoded = manifest.encode();
  Values fields{unit.integer(kUInt32, kLibraryAbiVersion),
                unit.integer(kUInt32, std::ssize(kernels)),
                unit.global(LLVMConstArray(unit.pointer(), entries.data(), entries.size())),
                unit.text(encoded),
                unit.integer(kUInt64, std::ssize(encoded)),
                LLVMConstPointerCast(unit.state(), unit.pointer())};
  const Value contents = LLVMConstStructInContext(unit.context(), fields.data(), fields.size(), 0);
  export_getter(unit, exports.table, unit.global(contents));
  if (exports.model_plan.empty()) return;
  ByteWriter record;
  record.write_text(exports.model_plan);
  export_getter(unit, kPlanSymbol, unit.text(record.take()));
}

}  // namespace tenloom::codegen
