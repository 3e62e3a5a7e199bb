#include "driver/packed_kernel.h"

#include <algorithm>

#include "codegen/llvm/jit.h"
#include "driver/compile_model.h"
#include "driver/fingerprint.h"
#include "graph/roles.h"
#include "ir/build.h"
#include "ir/function.h"
#include "lower/interface.h"
#include "runtime/layout.h"
#include "runtime/small_array.h"

namespace tenloom::driver {

using namespace ir;

PackedKernel::PackedKernel(const Kernel& kernel, Program program)
    : Kernel(kernel), program_(std::move(program)) {
  const PrimFuncRef& func = program_.functions[0];
  const graph::Roles roles(*func);
  std::vector<NodeRef> slots = func->params;
  std::ranges::copy(lower::interface_of(func).sizes, std::back_inserter(slots));
  for (size_t i = 0; i < func->params.size(); ++i) {
    if (roles.of(slots[i]) != graph::Role::kConstant) continue;
    constants_.push_back(i);
    for (const Expr& extent : slots[i].as<Buffer>()->shape) {
      for_each<Var>(extent, [&](const Var& size) {
        fixed_[std::ranges::find(slots, NodeRef(&size)) - slots.begin()] = &size;
      });
    }
  }
}

PackedKernel::Numbers PackedKernel::fixed_values(Args args) const {
  const SmallArray<int64_t, 32> slots(signature()->slot_count());
  bind(args, slots);
  return transformed(fixed_, [&](const auto& entry) { return slots[entry.first]; });
}

Program PackedKernel::specialized(const Numbers& values) const {
  Substitution known;
  for (const auto& [slot, size] : fixed_) known.emplace(size, index_constant(values[known.size()]));
  return {{with_named_constants(specialize(program_.functions[0], known))}, program_.target};
}

std::shared_ptr<Model> PackedKernel::model_for(Args args) const {
  constexpr size_t kMaxPacked = 256;  // One function may serve every layer of a network.
  const Numbers values = fixed_values(args);
  Packed wanted{{}, values, nullptr};
  std::vector<std::span<const char>> blocks;
  for (const size_t position : constants_) {
    const DLTensor& tensor = *args[position].dl_tensor();
    const AddressRange range = address_range(tensor);
    blocks.emplace_back(std::bit_cast<const char*>(range.begin), range.end - range.begin);
    wanted.addresses.push_back(static_cast<int64_t>(range.begin));
    if (!is_compact(tensor)) {
      wanted.contents.push_back(static_cast<int64_t>(position));
      std::copy_n(tensor.strides, tensor.ndim, std::back_inserter(wanted.contents));
    }
  }
  std::ranges::copy(fingerprints(blocks), std::back_inserter(wanted.contents));

  const std::scoped_lock locked(lock_);
  if (const auto known = std::ranges::find(packed_, wanted.contents, &Packed::contents);
      known != packed_.end()) {
    packed_.splice(packed_.begin(), packed_, known);
    return known->model;
  }
  std::shared_ptr<Model>& code = code_[values];
  if (!code) {
    const CompiledModel compiled = compile_model(specialized(values), [](size_t, size_t) {});
    code = codegen::load_model_objects(compiled.plan, compiled.objects);
  }
  // What was packed from the same memory is out of date.
  packed_.remove_if([&](const Packed& old) { return old.addresses == wanted.addresses; });
  if (packed_.size() == kMaxPacked) packed_.pop_back();
  ParamFile weights;
  for (const size_t position : constants_) {
    weights.params.emplace_back(code->plan().weights[weights.params.size()].name,
                                make_ref<Tensor>(*args[position].dl_tensor(), nullptr));
  }
  wanted.model = code->another();
  wanted.model->load(weights);
  return packed_.emplace_front(std::move(wanted)).model;
}

Any PackedKernel::call(Args args) const {
  const std::shared_ptr<Model> model = model_for(args);
  std::vector<Any> rest;
  for (size_t i = 0; i < args.size(); ++i) {
    if (!has(constants_, i) && !fixed_.contains(i)) rest.push_back(args[i]);
  }
  Model::State none;
  model->run(rest, none);
  return {};
}

}  // namespace tenloom::driver
