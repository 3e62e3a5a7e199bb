// Emits each kernel's entry points, and the table that lists them.
#include "codegen/llvm/library_table.h"

#include "codegen/llvm/emitter.h"
#include "runtime/model_plan.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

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
    entries.push_back(Emitter::emit_entry(unit, *kernel.derive, name + ".derive"));
    entries.push_back(Emitter::emit_entry(unit, *kernel.run, name + ".run"));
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
