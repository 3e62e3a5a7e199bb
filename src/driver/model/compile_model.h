// A whole model, from one function to the objects of its kernels.
#pragma once

#include <functional>

#include "ir/nodes.h"
#include "ir/target.h"

namespace tenloom::driver {

/// Hears, on the caller's thread, how many of how many kernels are compiled.
using Progress = std::function<void(size_t, size_t)>;

/// The function's parameters are the inputs, then the weights, then the outputs. The objects link
/// into one library, which `runtime/model_plan.h` describes.
std::vector<std::string> compile_model(const ir::PrimFuncRef& func, size_t input_count,
                                       size_t weight_count, const ir::Target& target,
                                       const Progress& progress);

}  // namespace tenloom::driver
