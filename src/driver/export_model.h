// Exports a model as a pair of files: its library and its parameters.
#pragma once

#include "driver/compile_model.h"
#include "tenloom/params.h"

namespace tenloom::driver {

struct ModelFiles {
  std::string library;
  std::string params;
};

/// Both files are complete before either is replaced, and they share a stamp, so that a mixed pair
/// is refused at load. `params` are the plan's constants or its weights. `cc` is the C compiler
/// that links, or empty for the default.
void export_model(const CompiledModel& model, const Params& params, const ModelFiles& files,
                  const std::string& cc);

/// Whether `export_model` of any release wrote this library. The file is searched, not loaded.
bool is_model_library(const std::string& path);

}  // namespace tenloom::driver
