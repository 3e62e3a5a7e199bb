// Loads generated objects into this process.
#pragma once

#include <string_view>

#include "runtime/model.h"

namespace tenloom::codegen {

/// Links an object that `generate` made into this process. Its memory is freed with the last of
/// its kernels.
Ref<Library> load_object(std::string_view object);

/// Links the objects that `compile_model` made into this process.
std::shared_ptr<Model> load_model_objects(const ModelPlan& plan,
                                          const std::vector<std::string>& objects);

}  // namespace tenloom::codegen
