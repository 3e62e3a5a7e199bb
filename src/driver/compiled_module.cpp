#include "driver/compiled_module.h"

#include <algorithm>

#include "codegen/llvm/jit.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::driver {

using codegen::Format;

CompiledModule::CompiledModule(Program program)
    : program_(std::move(program)), object_(generate(program_, Format::kObject)) {
  if (program_.target.is_host() &&
      std::ranges::includes(host_features(), program_.target.features)) {
    library_ = codegen::load_object(object_);
  }
}

std::vector<std::string> CompiledModule::function_names() const {
  return ir::transformed(program_.functions,
                         [](const ir::PrimFuncRef& func) { return func->name; });
}

Ref<Function> CompiledModule::find(std::string_view name) const {
  if (!library_) require_runnable(program_.target.architecture, program_.target.features);
  return library_->find(name);
}

std::string CompiledModule::source(std::string_view format) const {
  if (format.empty() || format == "ll") return generate(program_, Format::kLlvmIr);
  if (format == "asm" || format == "s") return generate(program_, Format::kAssembly);
  if (format != "script") {
    fail(ErrorKind::kValue, "expected the format 'll', 'asm' or 'script', got '", format, "'");
  }
  return join(
      program_.functions,
      [this](const ir::PrimFuncRef& f) { return to_string(scheduled(f, program_)); }, "\n\n");
}

}  // namespace tenloom::driver
