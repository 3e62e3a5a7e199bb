// Matches a set of named tensors against a model's weights, constants and states.
#pragma once

#include "runtime/model_plan.h"
#include "runtime/param_file.h"

namespace tenloom {

/// The tensor's dtype, shape and elements as a byte string, for exact comparison.
std::string contents_of(const Ref<Tensor>& tensor);

struct MatchedParams {
  /// True if the tensors are the plan's prepared constants, and false if they are the original
  /// weights.
  bool are_prepared;
  /// The tensors in the plan's order, compact and in host memory.
  std::vector<Ref<Tensor>> tensors;
};

/// Throws if a tensor is missing, has the wrong type or is unknown to the model, or if it would
/// change a weight that was compiled into the code.
MatchedParams match_params(const ModelPlan& plan, const ParamFile& given);

/// For each of the plan's states, a copy of the tensor that has its name, or null.
std::vector<Ref<Tensor>> copies_of_states(const ModelPlan& plan, const Params& given);

}  // namespace tenloom
