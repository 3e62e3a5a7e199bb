#pragma once

#include <string>

#include "driver/pipeline.h"
#include "runtime/library.h"
#include "tenloom/module.h"

namespace tenloom::driver {

/// A program with its object code. If this CPU can run it, it is loaded as well.
class CompiledModule final : public Module {
 public:
  explicit CompiledModule(Program program);

  std::vector<std::string> function_names() const override;
  Ref<Function> find(std::string_view name) const override;
  /// "ll" (the default), "asm", or "script" for the scheduled functions.
  std::string source(std::string_view format) const override;

 private:
  Program program_;
  std::string object_;
  Ref<Library> library_;
};

}  // namespace tenloom::driver
