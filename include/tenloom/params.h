// Named tensors in Apache TVM's parameter format.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenloom/tensor.h"

namespace tenloom {

using Params = std::vector<std::pair<std::string, Ref<Tensor>>>;

std::string save_params(const Params& params);
Params load_params(std::string_view bytes);

/// Replaces the file atomically.
void save_params_to_file(const Params& params, const std::string& path);
/// Reads the file with no more memory than the tensors themselves take.
Params load_params_from_file(const std::string& path);

}  // namespace tenloom
