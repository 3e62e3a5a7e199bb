// A whole model, from one function to the objects of its kernels.
#pragma once

#include <functional>

#include "driver/pipeline.h"

namespace tenloom::driver {

/// Hears, on the caller's thread, how many of how many kernels are compiled.
using Progress = std::function<void(size_t, size_t)>;

struct CompiledModel {
  /// With the plan, they link into the library that `runtime/model_plan.h` describes.
  std::vector<std::string> objects;
  ModelPlan plan;
  ir::Target target;
};

/// For a program of one function, whose parameters have roles.
CompiledModel compile_model(const Program& given, const Progress& progress);

}  // namespace tenloom::driver
