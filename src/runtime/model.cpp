#include "runtime/model.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>

#include "runtime/arguments.h"
#include "runtime/layout.h"
#include "runtime/memory.h"
#include "runtime/model_params.h"
#include "runtime/small_array.h"
#include "runtime/staging.h"

namespace tenloom {
namespace {

using Entry = ModelPlan::Entry;
using ByName = std::unordered_map<std::string_view, Ref<Tensor>>;

int64_t address_of(const DLTensor& tensor) {
  return reinterpret_cast<int64_t>(first_element(tensor));
}

void check_output(const Signature& signature, Args args, size_t i,
                  const std::vector<int64_t>& shape) {
  const DLTensor* tensor = args[i].dl_tensor();
  const DType dtype = signature.parameters[i].dtype;
  if (tensor) validate(*tensor);
  if (tensor && DType(tensor->dtype) == dtype && Device(tensor->device).is_host() &&
      std::ranges::equal(shape_of(*tensor), shape) && !args[i].is_read_only() &&
      !repeats_elements(*tensor))
    return;
  throw RefusedCall(ErrorKind::kValue,
                    concat(about_argument(signature, i), "expected a writable tensor of ", dtype,
                           " and shape ", tuple_text(shape)));
}

/// So that following it stays within its own tables. Its numbers are trusted like its code.
bool is_consistent(const ModelPlan& plan, const Signature& sizing,
                   const std::vector<Ref<Kernel>>& kernels) {
  const auto fits = [&](const Routine& routine, size_t operand_count) {
    return std::ranges::all_of(routine.steps, [&](const Routine::Step& step) {
      return step.kernel < kernels.size() &&
             step.operands.size() <= kernels[step.kernel]->signature()->slot_count() &&
             std::ranges::all_of(step.operands, [&](uint32_t i) { return i < operand_count; });
    });
  };
  if (sizing.parameters.empty() || sizing.parameters.back().shape.size() != 1) return false;
  size_t extents = 0;
  for (const Entry& output : plan.outputs) extents += output.shape.size();
  const int64_t numbers = sizing.parameters.back().shape[0].offset;
  constexpr int64_t kMostNumbers = 1 << 24;
  return std::cmp_less_equal(plan.size_count + extents, numbers) && numbers <= kMostNumbers &&
         fits(plan.prepare,
              plan.weights.size() + plan.constants.size() + plan.prepare_bytes.size()) &&
         fits(plan.run, sizing.parameters.size() - 1 + plan.outputs.size() + plan.constants.size() +
                            numbers - extents);
}

}  // namespace

Model::Model(ModelPlan plan, Ref<Kernel> sizing, std::vector<Ref<Kernel>> kernels)
    : plan_(std::move(plan)), sizing_(std::move(sizing)), kernels_(std::move(kernels)) {
  if (!is_consistent(plan_, *sizing_->signature(), kernels_))
    fail(ErrorKind::kValue, "the model's plan does not fit its kernels");
  signature_.name = sizing_->signature()->name;
  signature_.parameters.assign(inputs().begin(), inputs().end());
  for (Parameter& input : signature_.parameters) input.is_read = input.is_tensor;
  for (const Entry& output : plan_.outputs)
    signature_.parameters.push_back({output.name, output.dtype, true, false, true, {}});
  if (plan_.weights.empty()) load({});
}

std::span<const Parameter> Model::inputs() const {
  const std::vector<Parameter>& parameters = sizing_->signature()->parameters;
  return {parameters.data(), parameters.size() - 1};
}

void Model::load(const ParamFile& given) {
  const auto [are_prepared, tensors] = match_params(plan_, given);
  auto constants = std::make_shared<const Tensors>(are_prepared ? tensors : prepared(tensors));
  const std::scoped_lock locked(lock_);
  constants_.swap(constants);
}

Model::Tensors Model::prepared(const Tensors& weights) const {
  // In one block, so that small ones share huge pages.
  std::vector<int64_t> starts{0};
  for (const Entry& constant : plan_.constants)
    starts.push_back(round_up(starts.back() + byte_size(constant.shape, constant.dtype)));
  const Ref<Tensor> block = Tensor::empty({starts.back()}, kUInt8);
  ByName originals;
  std::vector<int64_t> operands;
  for (size_t i = 0; i < weights.size(); ++i) {
    originals[plan_.weights[i].name] = weights[i];
    operands.push_back(address_of(weights[i]->dl_tensor()));
  }
  Tensors constants;
  for (const auto& [name, dtype, shape] : plan_.constants) {
    constants.push_back(block->view(shape, dtype, starts[constants.size()]));
    operands.push_back(address_of(constants.back()->dl_tensor()));
    if (originals.contains(name)) constants.back()->copy_from(originals[name]->dl_tensor());
  }
  const std::vector<int64_t> offsets = plan_.prepare.place(operands.size(), plan_.prepare_bytes);
  follow(plan_.prepare, std::move(operands), offsets, allocate_host(offsets.back()).get(), nullptr);
  return constants;
}

std::shared_ptr<const Model::Tensors> Model::constants() const {
  const std::scoped_lock locked(lock_);
  if (!constants_) fail(ErrorKind::kRuntime, "the model has no parameters yet: call load_params");
  return constants_;
}

Params Model::params() const {
  const auto tensors = constants();
  Params params;
  for (const Entry& constant : plan_.constants)
    params.emplace_back(constant.name, (*tensors)[params.size()]);
  return params;
}

std::vector<int64_t> Model::sizes_for(Args given) const {
  if (given.size() != inputs().size()) {
    fail(ErrorKind::kType, "expected the ", inputs().size(), " inputs (",
         join(inputs(), [](const Parameter& p) { return p.name; }), "), got ", given.size());
  }
  int64_t count = sizing_->signature()->parameters.back().shape[0].offset;
  std::vector<int64_t> sizes(count);
  DLTensor table{sizes.data(), Device(), 1, kInt64, &count, nullptr, 0};
  std::vector<Any> args(given.begin(), given.end());
  args.emplace_back(&table);
  sizing_->call(args);
  return sizes;
}

Model::Shapes Model::shapes_in(std::span<const int64_t> sizes) const {
  Shapes shapes;
  auto extent = sizes.begin() + plan_.size_count;
  for (const Entry& output : plan_.outputs) {
    shapes.emplace_back(extent, extent + std::ssize(output.shape));
    extent += std::ssize(output.shape);
  }
  return shapes;
}

Model::Shapes Model::output_shapes(Args inputs) const { return shapes_in(sizes_for(inputs)); }

void Model::run(Args args, std::vector<double>* seconds) const {
  const size_t first_output = inputs().size();
  if (args.size() != signature_.parameters.size()) {
    fail(ErrorKind::kType, "expected ", first_output, " inputs and then ", plan_.outputs.size(),
         " outputs, got ", args.size(), " arguments");
  }
  const std::vector<int64_t> sizes = sizes_for(args.first(first_output));
  size_t used = plan_.size_count;
  size_t position = first_output;
  for (const auto& shape : shapes_in(sizes)) {
    check_output(signature_, args, position++, shape);
    used += shape.size();
  }
  const auto tensors = constants();

  std::vector<int64_t> operands;
  for (const Any& arg : args) operands.push_back(address_of(*arg.dl_tensor()));
  const ScratchScope scratch;
  const Staging staging(signature_, args, operands);
  for (const Ref<Tensor>& constant : *tensors)
    operands.push_back(address_of(constant->dl_tensor()));
  operands.insert(operands.end(), sizes.begin(), sizes.begin() + plan_.size_count);
  const std::vector<int64_t> offsets =
      plan_.run.place(operands.size(), std::span(sizes).subspan(used));
  follow(plan_.run, std::move(operands), offsets, push_scratch(offsets.back()), seconds);
  staging.copy_back();
  // Until the threads' arenas have grown, kernels take their scratch memory from the heap.
  if (!has_run_.exchange(true, std::memory_order_relaxed)) trim_heap();
}

void Model::follow(const Routine& routine, std::vector<int64_t> operands,
                   std::span<const int64_t> offsets, const void* arena,
                   std::vector<double>* seconds) const {
  using Clock = std::chrono::steady_clock;
  for (const int64_t offset : offsets)
    operands.push_back(reinterpret_cast<int64_t>(arena) + offset);
  for (const Routine::Step& step : routine.steps) {
    const Kernel& kernel = *kernels_.at(step.kernel);
    const SmallArray<int64_t, 32> slots(kernel.signature()->slot_count());
    std::ranges::transform(step.operands, slots.begin(),
                           [&](uint32_t operand) { return operands[operand]; });
    const auto start = seconds ? Clock::now() : Clock::time_point();
    const ScratchScope scratch;
    kernel.run(slots);
    if (seconds) seconds->push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
}

}  // namespace tenloom
