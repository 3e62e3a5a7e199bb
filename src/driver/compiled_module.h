// The module that `compile` returns.
#pragma once

#include <string>
#include <vector>

#include "driver/pipeline.h"
#include "runtime/kernel.h"
#include "tenloom/module.h"

namespace tenloom::driver {

/// A program with its object code. If this CPU can run it, it is loaded as well.
class CompiledModule final : public Module {
 public:
  /// `object` is either empty, or the code that this same build of the compiler generated for the
  /// program earlier.
  explicit CompiledModule(Program program, std::string object = "");

  /// Downcasts `module`. Throws if it was loaded from a library, with `purpose`, such as
  /// "exported", in the message.
  static const CompiledModule& of(const Module& module, std::string_view purpose);

  const Program& program() const { return program_; }
  const std::string& object() const { return object_; }

  std::vector<std::string> function_names() const override;
  Ref<Function> find(std::string_view name) const override;
  /// "ll" (the default), "asm", or "script" for the scheduled functions.
  std::string source(std::string_view format) const override;

 private:
  Program program_;
  std::string object_;
  std::vector<Ref<Kernel>> kernels_;
};

}  // namespace tenloom::driver
