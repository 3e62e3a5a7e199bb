#include "driver/compiled_module.h"

#include "codegen/llvm/jit.h"
#include "driver/adaptive_kernel.h"
#include "driver/cache.h"
#include "driver/packed_kernel.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::driver {

using codegen::Format;

CompiledModule::CompiledModule(Program program, std::string object)
    : program_(object.empty() ? with_remembered_tuning(linked(std::move(program)))
                              : std::move(program)),
      object_(object.empty() ? cached_object(program_) : std::move(object)) {
  if (!program_.target.runs_here()) return;
  const Ref<Library> library = codegen::load_object(object_);
  for (const Ref<Kernel>& kernel : library->kernels()) {
    const Program alone{
        {program_.functions.at(kernels_.size())}, program_.target, program_.schedule};
    if (packs_constants(alone)) {
      kernels_.emplace_back(make_ref<PackedKernel>(*kernel, alone));
    } else if (!program_.target.gpu) {
      kernels_.emplace_back(make_ref<AdaptiveKernel>(*kernel, alone));
    } else {
      kernels_.push_back(kernel);
    }
  }
}

const CompiledModule& CompiledModule::of(const Module& module, std::string_view purpose) {
  const auto* compiled = dynamic_cast<const CompiledModule*>(&module);
  if (!compiled)
    fail(ErrorKind::kType, "a module that was loaded from a file cannot be ", purpose,
         ": use the file");
  return *compiled;
}

std::vector<std::string> CompiledModule::function_names() const {
  return ir::transformed(program_.functions,
                         [](const ir::PrimFuncRef& func) { return func->name; });
}

Ref<Function> CompiledModule::find(std::string_view name) const {
  require_runnable(program_.target.architecture, program_.target.features);
  return find_kernel(kernels_, name);
}

std::string CompiledModule::source(std::string_view format) const {
  if (format.empty() || format == "ll") return generate(program_, Format::kLlvmIr);
  if (format == "bc") return generate(program_, Format::kBitcode);
  if (format == "asm" || format == "s") return generate(program_, Format::kAssembly);
  if (format != "script") {
    if (program_.target.gpu) return device_source(program_, *program_.target.gpu, format);
    fail(ErrorKind::kValue, "expected the format 'll', 'asm' or 'script', got '", format, "'");
  }
  return join(
      program_.functions,
      [this](const ir::PrimFuncRef& f) { return to_string(scheduled(f, program_)); }, "\n\n");
}

}  // namespace tenloom::driver
