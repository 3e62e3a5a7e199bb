// A whole model, from one function to the objects of its kernels.
#pragma once

#include <functional>

#include "ir/nodes.h"
#include "ir/target.h"
#include "runtime/model_plan.h"

namespace tenloom::driver {

/// Hears, on the caller's thread, how many of how many kernels are compiled.
using Progress = std::function<void(size_t, size_t)>;

struct CompiledModel {
  /// With the plan, they link into the library that `runtime/model_plan.h` describes.
  std::vector<std::string> objects;
  ModelPlan plan;
  ir::Target target;
};

/// The function's parameters are the inputs, then the weights, then the outputs.
CompiledModel compile_model(const ir::PrimFuncRef& func, size_t input_count, size_t weight_count,
                            const ir::Target& target, const Progress& progress);

}  // namespace tenloom::driver
