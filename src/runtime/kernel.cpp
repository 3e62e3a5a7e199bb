#include "runtime/kernel.h"

#include <bit>
#include <vector>

#include "runtime/arguments.h"
#include "runtime/layout.h"
#include "runtime/memory.h"
#include "runtime/small_array.h"
#include "runtime/status.h"

namespace tenloom {
namespace {

bool is_used(const Parameter& parameter) { return parameter.is_read || parameter.is_written; }

/// Whether generated code cannot be given argument `i` as it lies in memory.
bool needs_staging(const Signature& signature, Args args, size_t i) {
  const Parameter& parameter = signature.parameters[i];
  if (!is_used(parameter)) return false;
  const DLTensor& tensor = *args[i].dl_tensor();
  const auto address = reinterpret_cast<uintptr_t>(first_element(tensor));
  if (!is_compact(tensor) || (address & (parameter.dtype.bytes() - 1)) != 0) return true;
  if (!parameter.is_written) return false;
  const AddressRange range = address_range(tensor);
  for (size_t other = 0; other < args.size(); ++other) {
    if (other != i && is_used(signature.parameters[other]) &&
        range.overlaps(address_range(*args[other].dl_tensor()))) {
      return true;
    }
  }
  return false;
}

}  // namespace

Kernel::Kernel(Signature signature, KernelCode code, std::shared_ptr<const void> code_owner)
    : signature_(std::move(signature)), code_(code), code_owner_(std::move(code_owner)) {}

void Kernel::bind(Args args, std::span<int64_t> slots) const {
  bind_arguments(signature_, args, code_.derive, slots);
}

Any Kernel::call(Args args) const {
  const SmallArray<int64_t, 32> slots(signature_.slot_count());
  bind(args, slots);
  const ScratchScope scratch;
  for (size_t i = 0; i < args.size(); ++i) {
    if (needs_staging(signature_, args, i)) return run_staged(args, slots);
  }
  return run(slots);
}

Any Kernel::run(std::span<int64_t> slots) const {
  check_status(code_.run(slots.data()));
  const DType dtype = signature_.result;
  if (dtype == DType()) return {};
  const int64_t bits = slots[signature_.first_derived()];
  if (dtype.is_float()) return std::bit_cast<double>(bits);
  if (dtype.is_bool()) return bits != 0;
  return dtype.is_unsigned() ? Any(static_cast<uint64_t>(bits)) : Any(bits);
}

Any Kernel::run_staged(Args args, std::span<int64_t> slots) const {
  std::vector<std::pair<DLTensor, const DLTensor*>> outputs;
  for (size_t i = 0; i < args.size(); ++i) {
    if (!needs_staging(signature_, args, i)) continue;
    const DLTensor& tensor = *args[i].dl_tensor();
    DLTensor staged = tensor;
    staged.data = push_scratch(byte_size(shape_of(tensor), tensor.dtype));
    staged.strides = nullptr;
    staged.byte_offset = 0;
    slots[i] = reinterpret_cast<int64_t>(staged.data);
    if (signature_.parameters[i].is_read) copy_elements(tensor, staged);
    if (signature_.parameters[i].is_written) outputs.emplace_back(staged, &tensor);
  }
  Any result = run(slots);
  for (const auto& [staged, tensor] : outputs) copy_elements(staged, *tensor);
  return result;
}

}  // namespace tenloom
