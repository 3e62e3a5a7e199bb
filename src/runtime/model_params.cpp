#include "runtime/model_params.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "runtime/layout.h"

namespace tenloom {
namespace {

using Entries = std::vector<ModelPlan::Entry>;
using ByName = std::unordered_map<std::string_view, Ref<Tensor>>;
using Names = std::unordered_set<std::string_view>;

/// The tensor itself if it is compact, aligned and in host memory, or else such a copy.
Ref<Tensor> aligned_on_host(const Ref<Tensor>& tensor) {
  const Ref<Tensor> compact = compact_on_host(tensor);
  const auto address = reinterpret_cast<uintptr_t>(first_element(compact->dl_tensor()));
  return address % compact->dtype().bytes() == 0 ? compact : compact->clone(Device());
}

Names names_of(const Entries& entries) {
  Names names;
  for (const auto& entry : entries) names.insert(entry.name);
  return names;
}

const ModelPlan::Entry* first_missing(const Entries& entries, const ByName& given) {
  const auto found =
      std::ranges::find_if(entries, [&](const auto& entry) { return !given.contains(entry.name); });
  return found == entries.end() ? nullptr : &*found;
}

void check_stamp(const ModelPlan& plan, uint64_t stamp) {
  const bool is_exported = plan.stamp != (plan.stamp & kStampOfCode);
  // A plan that was not exported has no hash of parameters, so only the code's hash is compared.
  const uint64_t compared = is_exported ? stamp : stamp & kStampOfCode;
  if (stamp == 0 || compared == plan.stamp) return;
  fail(ErrorKind::kValue,
       "the parameters are from another export than the model's library: use the two files that "
       "were written together, or give the weights by their own names");
}

/// Whether `given` is meant as the prepared constants. It is taken for the original weights if it
/// has all of them, or any weight that is not also a constant.
bool are_constants(const ModelPlan& plan, const ByName& given) {
  if (!first_missing(plan.weights, given)) return false;
  const Names constants = names_of(plan.constants);
  return std::ranges::none_of(plan.weights, [&](const auto& weight) {
    return given.contains(weight.name) && !constants.contains(weight.name);
  });
}

void check_names(const ModelPlan& plan, const Params& given) {
  const Names weights = names_of(plan.weights);
  const Names constants = names_of(plan.constants);
  const Names states = names_of(plan.states);
  const Names unused(plan.unused.begin(), plan.unused.end());
  std::unordered_map<std::string_view, std::string_view> fixed;
  for (const auto& [name, contents] : plan.fixed) fixed.emplace(name, contents);
  for (const auto& [name, tensor] : given) {
    if (const auto found = fixed.find(name); found != fixed.end()) {
      if (found->second == contents_of(tensor)) continue;
      fail(ErrorKind::kValue, "parameter '", name, "' is part of the model's code, as a scalar or ",
           "as what decides a shape: compile the model again to change it");
    }
    if (!weights.contains(name) && !constants.contains(name) && !states.contains(name) &&
        !unused.contains(name))
      fail(ErrorKind::kValue, "the model has no parameter '", name, "'");
  }
}

std::vector<Ref<Tensor>> tensors_for(const Entries& entries, const ByName& given) {
  if (const auto* missing = first_missing(entries, given)) {
    fail(ErrorKind::kValue, "the parameters lack '", missing->name, "': they are not this model's");
  }
  std::vector<Ref<Tensor>> tensors;
  for (const auto& [name, dtype, shape] : entries) {
    const Ref<Tensor>& tensor = given.at(name);
    if (tensor->dtype() != dtype || !std::ranges::equal(tensor->shape(), shape)) {
      fail(ErrorKind::kValue, "parameter '", name, "': expected ", dtype, " of shape ",
           tuple_text(shape), ", got ", tensor->dtype(), " of shape ", tuple_text(tensor->shape()));
    }
    tensors.push_back(aligned_on_host(tensor));
  }
  return tensors;
}

}  // namespace

std::string contents_of(const Ref<Tensor>& tensor) {
  const Ref<Tensor> compact = aligned_on_host(tensor);
  return concat(compact->dtype(), tuple_text(compact->shape()))
      .append(static_cast<const char*>(compact->data()), compact->byte_size());
}

MatchedParams match_params(const ModelPlan& plan, const ParamFile& given) {
  check_stamp(plan, given.stamp);
  const ByName by_name(given.params.begin(), given.params.end());
  const bool are_prepared = are_constants(plan, by_name);
  MatchedParams matched{are_prepared,
                        tensors_for(are_prepared ? plan.constants : plan.weights, by_name)};
  check_names(plan, given.params);
  return matched;
}

std::vector<Ref<Tensor>> copies_of_states(const ModelPlan& plan, const Params& given) {
  const ByName by_name(given.begin(), given.end());
  std::vector<Ref<Tensor>> copies;
  copies.reserve(plan.states.size());
  for (const ModelPlan::Entry& state : plan.states) {
    copies.push_back(
        by_name.contains(state.name) ? tensors_for({state}, by_name)[0]->clone(Device()) : nullptr);
  }
  return copies;
}

}  // namespace tenloom
