#include "runtime/model.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/arguments.h"
#include "runtime/gpu/device_scope.h"
#include "runtime/gpu/driver.h"
#include "runtime/held.h"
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

Ref<Tensor> zeros(Entry entry) {
  const std::shared_ptr<void> memory = allocate_zeros(byte_size(entry.shape, entry.dtype));
  const auto rank = static_cast<int32_t>(entry.shape.size());
  return make_ref<Tensor>(
      DLTensor{memory.get(), Device(), rank, entry.dtype, entry.shape.data(), nullptr, 0}, memory);
}

void check_output(const Signature& signature, Args args, size_t i,
                  const std::vector<int64_t>& shape, Device device) {
  const DLTensor* tensor = args[i].dl_tensor();
  const DType dtype = signature.parameters[i].dtype;
  if (tensor) validate(*tensor);
  const bool is_on_device =
      tensor && (device.is_host() ? Device(tensor->device).is_host() : device == tensor->device);
  if (tensor && is_on_device && DType(tensor->dtype) == dtype &&
      std::ranges::equal(shape_of(*tensor), shape) && !args[i].is_read_only() &&
      !repeats_elements(*tensor))
    return;
  throw RefusedCall(
      ErrorKind::kValue,
      concat(about_argument(signature, i), "expected a writable tensor of ", dtype, " and shape ",
             tuple_text(shape), device.is_host() ? "" : concat(" on ", device)));
}

/// The length of the table of sizes, which is the sizing kernel's last parameter. Returns -1 if
/// there is no such table, or if it is implausibly long.
int64_t table_size(const Signature& sizing) {
  constexpr int64_t kMaxEntries = 1 << 24;
  const bool has_table = !sizing.parameters.empty() && sizing.parameters.back().shape.size() == 1;
  const int64_t size = has_table ? sizing.parameters.back().shape[0].offset : -1;
  return size <= kMaxEntries ? size : -1;
}

[[noreturn]] void refuse_plan() {
  fail(ErrorKind::kValue, "the model's plan does not fit its kernels");
}

}  // namespace

Model::Model(ModelPlan plan, const Kernel& sizing, std::vector<Ref<Kernel>> kernels,
             int32_t device_index)
    : plan_(std::move(plan)),
      device_(sizing.signature()->device, device_index),
      kernels_(std::move(kernels)) {
  Signature checks = *sizing.signature();
  const int64_t table_entries = table_size(checks);
  size_t needed_entries = plan_.size_count;
  for (const Entry& output : plan_.outputs) needed_entries += output.shape.size();
  if (std::cmp_less(table_entries, needed_entries)) refuse_plan();
  for (const uint32_t position : plan_.written_inputs) {
    if (position + 1 >= checks.parameters.size()) refuse_plan();
    checks.parameters[position].is_written = true;
  }
  sizing_ = make_ref<Kernel>(sizing, std::move(checks));
  plan_.finish_reading(inputs().size(), table_entries);
  const auto is_ticket = [this](const ModelPlan::HeldOutput& held) {
    return held.position < plan_.outputs.size() && plan_.outputs[held.position].dtype == kInt64;
  };
  if (!plan_.prepare.fits(kernels_) || !plan_.run.fits(kernels_) ||
      plan_.prepare.presets.size() < plan_.weights.size() + plan_.constants.size() ||
      plan_.run.presets.size() < size_table_start() + table_entries ||
      !std::ranges::all_of(plan_.held_outputs, is_ticket))
    refuse_plan();

  signature_.device = device_.type;
  signature_.name = sizing_->signature()->name;
  signature_.parameters.assign(inputs().begin(), inputs().end());
  for (Parameter& input : signature_.parameters) input.is_read = input.is_tensor;
  for (const Entry& output : plan_.outputs)
    signature_.parameters.push_back({.name = output.name,
                                     .dtype = output.dtype,
                                     .is_tensor = true,
                                     .is_read = false,
                                     .is_written = true,
                                     .shape = {}});
  if (plan_.weights.empty()) load({});
}

std::shared_ptr<Model> Model::another(int32_t device_index) const {
  return std::make_shared<Model>(plan_, *sizing_, kernels_, device_index);
}

std::span<const Parameter> Model::inputs() const {
  const std::vector<Parameter>& parameters = sizing_->signature()->parameters;
  return {parameters.data(), parameters.size() - 1};
}

DType Model::output_dtype(size_t position) const {
  const auto held =
      std::ranges::find(plan_.held_outputs, position, &ModelPlan::HeldOutput::position);
  return held == plan_.held_outputs.end() ? plan_.outputs[position].dtype : held->dtype;
}

void Model::load(const ParamFile& given) {
  auto [are_prepared, tensors] = match_params(plan_, given);
  if (are_prepared) {
    for (Ref<Tensor>& tensor : tensors) tensor = on_device(tensor);
  }
  auto fresh = std::make_shared<const Loaded>(Loaded{
      are_prepared ? tensors : prepare_constants(tensors), copies_of_states(plan_, given.params)});
  // Calls may come on any GPU stream, so the constants must be complete before they are published.
  if (!fresh->constants.empty()) device_.synchronize();
  const std::scoped_lock locked(lock_);
  loaded_.swap(fresh);
}

Ref<Tensor> Model::on_device(const Ref<Tensor>& tensor) const {
  return device_.is_host() ? tensor : tensor->clone(device_);
}

void Model::keep_for_graph(const Tensors& tensors) const {
  if (!device_.is_host() && gpu::driver_of(device_).capture() != 0)
    gpu::driver_of(device_).keep_for_graph(std::make_shared<Tensors>(tensors));
}

Model::Tensors Model::allocate_constants() const {
  Tensors constants;
  if (!device_.is_host()) {
    for (const Entry& entry : plan_.constants)
      constants.push_back(Tensor::empty(entry.shape, entry.dtype, device_));
    return constants;
  }
  // The constants share one allocation, so that small ones share huge pages.
  std::vector<int64_t> starts{0};
  for (const Entry& constant : plan_.constants)
    starts.push_back(round_up(starts.back() + byte_size(constant.shape, constant.dtype)));
  const Ref<Tensor> block = Tensor::empty({starts.back()}, kUInt8);
  for (const Entry& entry : plan_.constants)
    constants.push_back(block->view(entry.shape, entry.dtype, starts[constants.size()]));
  return constants;
}

Model::Tensors Model::prepare_constants(const Tensors& weights) const {
  Tensors constants = allocate_constants();
  ByName by_name;
  std::vector<int64_t> registers = plan_.prepare.presets;
  for (size_t i = 0; i < constants.size(); ++i) {
    by_name[plan_.constants[i].name] = constants[i];
    registers[weights.size() + i] = address_of(constants[i]->dl_tensor());
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    // A weight that `plan_.run` reads unchanged is copied into the constant of the same name.
    Ref<Tensor>& copy = by_name[plan_.weights[i].name];
    if (copy) {
      copy->copy_from(weights[i]->dl_tensor());
    } else {
      copy = on_device(weights[i]);
    }
    registers[i] = address_of(copy->dl_tensor());
  }
  const UnretainedScratch once;
  plan_.prepare.execute(kernels_, registers, device_);
  return constants;
}

std::shared_ptr<const Model::Loaded> Model::loaded() const {
  const std::scoped_lock locked(lock_);
  if (!loaded_) fail(ErrorKind::kRuntime, "the model has no parameters yet: call load_params");
  return loaded_;
}

bool Model::is_loaded() const {
  const std::scoped_lock locked(lock_);
  return loaded_ != nullptr;
}

Params Model::params() const {
  const auto current = loaded();
  Params params;
  for (const Entry& constant : plan_.constants)
    params.emplace_back(constant.name, current->constants[params.size()]);
  for (size_t i = 0; i < plan_.states.size(); ++i) {
    if (current->initial_states[i])
      params.emplace_back(plan_.states[i].name, current->initial_states[i]);
  }
  return params;
}

size_t Model::size_table_start() const {
  return inputs().size() + plan_.outputs.size() + plan_.constants.size() + plan_.states.size();
}

std::vector<int64_t> Model::registers_for(Args given) const {
  if (given.size() != inputs().size()) {
    fail(ErrorKind::kType, "expected the ", inputs().size(), " inputs (",
         join(inputs(), [](const Parameter& p) { return p.name; }), "), got ", given.size());
  }
  std::vector<int64_t> registers = plan_.run.presets;
  int64_t count = table_size(*sizing_->signature());
  for (size_t i = 0; i < given.size() && !device_.is_host(); ++i) {
    const DLTensor* tensor = given[i].dl_tensor();
    if (tensor && device_ != tensor->device)
      throw RefusedCall(ErrorKind::kValue, concat(about_argument(signature_, i), "expected device ",
                                                  device_, ", got ", Device(tensor->device)));
  }
  // The table is in host memory. It claims the model's device only to pass the argument checks.
  DLTensor table{registers.data() + size_table_start(), device_, 1, kInt64, &count, nullptr, 0};
  std::vector<Any> args(given.begin(), given.end());
  args.emplace_back(&table);
  const SmallArray<int64_t, 32> slots(sizing_->signature()->slot_count());
  sizing_->bind(args, slots);
  sizing_->run(slots);
  std::copy_n(slots.begin(), given.size(), registers.begin());
  return registers;
}

Model::Shapes Model::shapes_in(std::span<const int64_t> registers) const {
  Shapes shapes;
  auto extent = registers.subspan(size_table_start() + plan_.size_count).begin();
  for (const Entry& output : plan_.outputs) {
    shapes.emplace_back(extent, extent + std::ssize(output.shape));
    extent += std::ssize(output.shape);
  }
  return shapes;
}

void Model::require_known_shapes() const {
  if (plan_.held_outputs.empty()) return;
  fail(ErrorKind::kValue, "the shape of '", plan_.outputs[plan_.held_outputs[0].position].name,
       "' comes from data, so only the model can allocate it: call `invoke` or `run`");
}

Model::Shapes Model::output_shapes(Args inputs) const {
  require_known_shapes();
  return shapes_in(registers_for(inputs));
}

void Model::run(Args args, State& state) const {
  require_known_shapes();
  size_t position = inputs().size();
  if (args.size() != signature_.parameters.size()) {
    fail(ErrorKind::kType, "expected ", position, " inputs and then ", plan_.outputs.size(),
         " outputs, got ", args.size(), " arguments");
  }
  std::vector<int64_t> registers = registers_for(args.first(position));
  for (const auto& shape : shapes_in(registers))
    check_output(signature_, args, position++, shape, device_);
  const HeldScope held;
  execute(args, registers, state, nullptr);
}

Model::Tensors Model::invoke(Args inputs, State& state, Timeline* timeline) const {
  std::vector<int64_t> registers = registers_for(inputs);
  Tensors outputs;
  for (auto& shape : shapes_in(registers))
    outputs.push_back(
        Tensor::empty(std::move(shape), plan_.outputs[outputs.size()].dtype, device_));
  keep_for_graph(outputs);
  std::vector<Any> args(inputs.begin(), inputs.end());
  args.insert(args.end(), outputs.begin(), outputs.end());
  const HeldScope held;
  execute(args, registers, state, timeline);
  for (const auto& [position, dtype] : plan_.held_outputs) {
    const Ref<Tensor> ticket = outputs[position]->clone(Device());
    outputs[position] = on_device(take_held(*static_cast<const int64_t*>(ticket->data())));
  }
  return outputs;
}

void Model::execute(Args args, std::span<int64_t> registers, State& state,
                    Timeline* timeline) const {
  const auto current = loaded();
  std::unique_lock exclusive(state.lock_, std::defer_lock);
  if (!plan_.states.empty()) {
    exclusive.lock();
    if (state.origin_ != current) initialize(state, current);
  }
  auto next = registers.subspan(inputs().size()).begin();
  for (const Any& output : args.subspan(inputs().size())) *next++ = address_of(*output.dl_tensor());
  for (const Tensors* tensors : {&current->constants, &std::as_const(state.tensors_)}) {
    for (const Ref<Tensor>& tensor : *tensors) *next++ = address_of(tensor->dl_tensor());
  }
  const ScratchScope scratch;
  const gpu::DeviceScope on_gpu(device_);
  keep_for_graph(current->constants);
  keep_for_graph(state.tensors_);
  const Staging staging = device_.is_host()
                              ? Staging(signature_, args, registers)
                              : gpu::DeviceScope::staging(signature_, args, registers);
  plan_.run.execute(kernels_, registers, device_, timeline);
  staging.copy_back();
  // In the first run the threads' arenas have not grown yet, so kernels take scratch memory from
  // the heap. Those pages are returned to the system once.
  if (!has_run_.exchange(true, std::memory_order_relaxed)) trim_heap();
}

void Model::initialize(State& state, const std::shared_ptr<const Loaded>& origin) const {
  Tensors tensors;
  for (const Entry& entry : plan_.states) {
    const Ref<Tensor>& initial = origin->initial_states[tensors.size()];
    tensors.push_back(initial ? initial->clone(device_) : on_device(zeros(entry)));
  }
  state.tensors_ = std::move(tensors);
  state.origin_ = origin;
}

Params Model::values_of(State& state) const {
  const auto current = loaded();
  const std::scoped_lock exclusive(state.lock_);
  if (state.origin_ != current) initialize(state, current);
  device_.synchronize();
  Params values;
  for (const Entry& entry : plan_.states)
    values.emplace_back(entry.name, state.tensors_[values.size()]->clone(Device()));
  return values;
}

void Model::reset(State& state, const Params& values) const {
  for (const auto& [name, tensor] : values) {
    if (std::ranges::count(plan_.states, name, &Entry::name) == 0)
      fail(ErrorKind::kValue, "the model has no state '", name, "'");
  }
  const Tensors given = copies_of_states(plan_, values);
  const auto current = loaded();
  const std::scoped_lock exclusive(state.lock_);
  initialize(state, current);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i]) state.tensors_[i] = on_device(given[i]);
  }
}

}  // namespace tenloom
