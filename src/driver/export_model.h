// Writing a model as a pair of files: its library and its parameters.
#pragma once

#include "driver/compile_model.h"
#include "tenloom/params.h"

namespace tenloom::driver {

struct ModelFiles {
  std::string library;
  std::string params;
};

/// Both files are whole before either is replaced, and each is refused at load without the other.
/// `params` are the plan's constants or its weights. `cc` links, unless it is empty.
void export_model(const CompiledModel& model, const Params& params, const ModelFiles& files,
                  const std::string& cc);

/// Whether `export_model` wrote this library, in any release. It is not loaded.
bool is_model_library(const std::string& path);

}  // namespace tenloom::driver
