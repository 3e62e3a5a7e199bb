#include "runtime/staging.h"

#include "runtime/gpu/device_code.h"

namespace tenloom {
namespace {

bool is_used(const Parameter& parameter) { return parameter.is_read || parameter.is_written; }

bool is_aligned(const DLTensor& tensor, DLDeviceType device) {
  // OpenCL's buffers are opaque handles, to which no offset can be added.
  if (device == kDLOpenCL) return tensor.byte_offset == 0;
  const int64_t unit = device == kDLCPU ? DType(tensor.dtype).bytes() : gpu::kVectorBytes;
  return (reinterpret_cast<uintptr_t>(first_element(tensor)) & (unit - 1)) == 0;
}

bool needs_copy(const Signature& signature, Args args, size_t i) {
  if (!is_used(signature.parameters[i])) return false;
  const DLTensor& tensor = *args[i].dl_tensor();
  if (!is_compact(tensor) || !is_aligned(tensor, signature.device)) return true;
  if (!signature.parameters[i].is_written) return false;
  for (size_t other = 0; other < args.size(); ++other) {
    if (other != i && is_used(signature.parameters[other]) &&
        may_overlap(tensor, *args[other].dl_tensor()))
      return true;
  }
  return false;
}

}  // namespace

bool needs_staging(const Signature& signature, Args args) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (needs_copy(signature, args, i)) return true;
  }
  return false;
}

Staging::Staging(const Signature& signature, Args args, std::span<int64_t> slots, Push push,
                 Copy copy)
    : copy_(copy) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (!needs_copy(signature, args, i)) continue;
    const DLTensor& tensor = *args[i].dl_tensor();
    DLTensor staged = tensor;
    staged.data = push(byte_size(shape_of(tensor), tensor.dtype));
    staged.strides = nullptr;
    staged.byte_offset = 0;
    slots[i] = reinterpret_cast<int64_t>(staged.data);
    if (signature.parameters[i].is_read) copy(tensor, staged);
    if (signature.parameters[i].is_written) outputs_.emplace_back(staged, &tensor);
  }
}

void Staging::copy_back() const {
  for (const auto& [staged, tensor] : outputs_) copy_(staged, *tensor);
}

}  // namespace tenloom
