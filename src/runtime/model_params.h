// Whether a set of parameters is a model's own.
#pragma once

#include "runtime/model_plan.h"
#include "runtime/param_file.h"

namespace tenloom {

/// Its dtype, shape and elements, as bytes that are equal only if those are.
std::string contents_of(const Ref<Tensor>& tensor);

struct MatchedParams {
  /// Whether they are the plan's constants, and not the weights that those are made of.
  bool are_prepared;
  /// In the plan's order, compact and on the host.
  std::vector<Ref<Tensor>> tensors;
};

/// Throws unless each tensor is either used or without effect, and none is missing.
MatchedParams match_params(const ModelPlan& plan, const ParamFile& given);

/// For each of the plan's states, a copy of the tensor that has its name, or null.
std::vector<Ref<Tensor>> copies_of_states(const ModelPlan& plan, const Params& given);

}  // namespace tenloom
