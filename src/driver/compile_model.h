// Compiles a whole model, from one function to the objects of its kernels.
#pragma once

#include <functional>

#include "driver/pipeline.h"

namespace tenloom::driver {

/// Is called on the caller's thread with the number of kernels compiled so far, and their total.
using Progress = std::function<void(size_t, size_t)>;

struct CompiledModel {
  /// These objects and the plan link into the library that `runtime/model_plan.h` describes.
  std::vector<std::string> objects;
  ModelPlan plan;
  ir::Target target;
};

/// The program must have one function, whose parameters have roles.
CompiledModel compile_model(const Program& given, const Progress& progress);

}  // namespace tenloom::driver
