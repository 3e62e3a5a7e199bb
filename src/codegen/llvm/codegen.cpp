// Drives LLVM: builds a module, optimises it, and emits it in the format that was asked for.
#include "codegen/llvm/codegen.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include <algorithm>

#include "codegen/llvm/library_table.h"
#include "codegen/llvm/unit.h"
#include "codegen/llvm/workarounds.h"
#include "ir/traverse.h"
#include "lower/trace.h"

namespace tenloom::codegen {
namespace {

using TargetMachine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

std::string features_of(const ir::Target& target) {
  return join(target.features, [](const std::string& f) { return '+' + f; }, ",");
}

/// Creates the target machine, and gives the unit's module its triple and data layout.
TargetMachine machine_for(const Unit& unit, const ir::Target& target) {
  const std::string triple = target.architecture + "-unknown-linux-gnu";
  LLVMTargetRef back_end = nullptr;
  char* message = nullptr;
  if (LLVMGetTargetFromTriple(triple.c_str(), &back_end, &message) != 0) {
    fail(ErrorKind::kValue, "this build's LLVM cannot generate code for ", triple, ": ",
         take_message(message));
  }
  TargetMachine machine(LLVMCreateTargetMachine(
      back_end, triple.c_str(), target.has("sse2") ? "x86-64" : "generic",
      features_of(target).c_str(), LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall));
  LLVMSetTarget(unit.module(), triple.c_str());
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
      LLVMCreateTargetDataLayout(machine.get()));
  LLVMSetModuleDataLayout(unit.module(), layout.get());
  return machine;
}

std::string take_bytes(LLVMMemoryBufferRef buffer) {
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owned(buffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

/// The module as text or bitcode. Each function is given its CPU features, since whoever compiles
/// the module later has another target machine.
std::string as_llvm_ir(const Unit& unit, const ir::Target& target, Format format) {
  const std::string features = features_of(target);
  for (Value f = LLVMGetFirstFunction(unit.module()); f; f = LLVMGetNextFunction(f)) {
    if (!LLVMIsDeclaration(f))
      LLVMAddTargetDependentFunctionAttr(f, "target-features", features.c_str());
  }
  return format == Format::kBitcode ? take_bytes(LLVMWriteBitcodeToMemoryBuffer(unit.module()))
                                    : take_message(LLVMPrintModuleToString(unit.module()));
}

/// Code that is already vectorized gets a short list of cleanup passes, which is quick. Scalar code
/// gets -O2, with LLVM's own loop vectorizer.
void optimize(const Unit& unit, LLVMTargetMachineRef machine, bool is_vectorized) {
  // Since version 18 a named instcombine aborts unless one run reaches a fixed point.
  const std::string combine =
      LLVM_VERSION_MAJOR >= 18 ? "instcombine<no-verify-fixpoint>" : "instcombine";
  const std::string tidy =
      concat("function(sroa,early-cse,simplifycfg,", combine,
             ",reassociate,loop-mssa(licm),early-cse<memssa>,", combine, ",simplifycfg)");
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
      LLVMCreatePassBuilderOptions());
  LLVMPassBuilderOptionsSetLoopVectorization(options.get(), 1);
  check(LLVMRunPasses(unit.module(), is_vectorized ? tidy.c_str() : "default<O2>", machine,
                      options.get()),
        "to optimise");
}

std::string emit(const Unit& unit, LLVMTargetMachineRef machine, LLVMCodeGenFileType type) {
  char* message = nullptr;
  LLVMMemoryBufferRef buffer = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, unit.module(), type, &message, &buffer) != 0) {
    bug("LLVM cannot emit the code: ", take_message(message));
  }
  return take_bytes(buffer);
}

std::string generate_in(Unit& unit, const std::vector<LoweredKernel>& kernels,
                        const std::set<std::string>& imports, const ir::Target& target,
                        Format format, const Exports& exports) {
  lower::Trace trace;
  const TargetMachine machine = machine_for(unit, target);
  for (const std::string& source : imports) unit.link(source, "import_llvm");
  emit_library(unit, kernels, target, exports);
  char* message = nullptr;
  const bool is_broken = LLVMVerifyModule(unit.module(), LLVMReturnStatusAction, &message) != 0;
  const std::string faults = take_message(message);
  if (is_broken) bug("invalid LLVM IR: ", faults);
  trace.step("llvm_ir");

  const bool is_vectorized = std::ranges::any_of(
      kernels, [](const LoweredKernel& kernel) { return ir::contains<ir::Ramp>(kernel.run); });
  optimize(unit, machine.get(), is_vectorized);
  work_around_back_end(unit, target);
  trace.step("llvm_optimize");
  if (format == Format::kLlvmIr || format == Format::kBitcode)
    return as_llvm_ir(unit, target, format);
  std::string code =
      emit(unit, machine.get(), format == Format::kObject ? LLVMObjectFile : LLVMAssemblyFile);
  trace.step("llvm_emit");
  return code;
}

}  // namespace

int llvm_version() { return LLVM_VERSION_MAJOR; }

std::string assemble(const std::string& code, const ir::Target& target) {
  const LlvmInUse in_use;
  Unit unit(target);
  const TargetMachine machine = machine_for(unit, target);
  unit.link(code, "load_module");
  if (!unit.defines(kLibrarySymbol))
    fail(ErrorKind::kValue, "load_module: Tenloom did not write this LLVM IR");
  return emit(unit, machine.get(), LLVMObjectFile);
}

std::string generate(const std::vector<LoweredKernel>& kernels,
                     const std::set<std::string>& imports, const ir::Target& target, Format format,
                     const Exports& exports) {
  const LlvmInUse in_use;
  auto unit = std::make_unique<Unit>(target);
  try {
    return generate_in(*unit, kernels, imports, target, format, exports);
  } catch (const std::bad_alloc&) {
    // LLVM is not exception safe, so the module that it was working on is leaked and not destroyed.
    std::ignore = unit.release();
    throw;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)
  }
}

}  // namespace tenloom::codegen
