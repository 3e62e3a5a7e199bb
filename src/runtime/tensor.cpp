// The runtime's tensor: allocation, views, copies, and exchange through DLPack.
#include "tenloom/tensor.h"

#include <algorithm>

#include "runtime/gpu/device_memory.h"
#include "runtime/gpu/driver.h"
#include "runtime/layout.h"
#include "runtime/memory.h"
#include "runtime/text.h"

namespace tenloom {
namespace {

template <class Managed>
std::shared_ptr<Managed> take_over(Managed* managed) {
  return {managed, [](Managed* self) {
            if (self->deleter) self->deleter(self);
          }};
}

template <class Managed>
Managed* export_as(const Tensor& tensor) {
  auto* managed = new Managed{};
  tensor.retain();
  managed->dl_tensor = tensor.dl_tensor();
  managed->manager_ctx = const_cast<Tensor*>(&tensor);
  managed->deleter = [](Managed* self) {
    static_cast<Tensor*>(self->manager_ctx)->release();
    delete self;
  };
  return managed;
}

DLTensor compact_view(void* data, std::vector<int64_t>& shape, DType dtype, Device device) {
  return {data, device, static_cast<int32_t>(shape.size()), dtype, shape.data(), nullptr, 0};
}

}  // namespace

Tensor::Tensor(const DLTensor& view, std::shared_ptr<const void> owner, bool read_only)
    : view_(view), owner_(std::move(owner)), read_only_(read_only) {
  validate(view);
  shape_.assign(view.shape, view.shape + view.ndim);
  strides_ = tenloom::is_compact(view) ? compact_strides(shape_)
                                       : std::vector(view.strides, view.strides + view.ndim);
  view_.shape = shape_.data();
  view_.strides = strides_.data();
  if (device().is_host() || gpu::has_streams(device().type)) {
    view_.data = byte_size() == 0 ? nullptr : first_element(view);
    view_.byte_offset = 0;
  }
}

Ref<Tensor> Tensor::empty(std::vector<int64_t> shape, DType dtype, Device device) {
  const int64_t bytes = tenloom::byte_size(shape, dtype);
  const std::shared_ptr<void> memory =
      device.is_host() ? allocate_host(bytes) : gpu::allocate(device, bytes);
  return make_ref<Tensor>(compact_view(memory.get(), shape, dtype, device), memory);
}

Ref<Tensor> Tensor::from_dlpack(DLManagedTensorVersioned* managed) {
  const auto owner = take_over(managed);
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    fail(ErrorKind::kBuffer, "expected a tensor of DLPack ", DLPACK_MAJOR_VERSION, ".x, got ",
         managed->version.major, '.', managed->version.minor);
  }
  const bool read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return make_ref<Tensor>(managed->dl_tensor, owner, read_only);
}

Ref<Tensor> Tensor::from_dlpack(DLManagedTensor* managed) {
  return make_ref<Tensor>(managed->dl_tensor, take_over(managed));
}

DLManagedTensorVersioned* Tensor::to_dlpack() const {
  auto* managed = export_as<DLManagedTensorVersioned>(*this);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = read_only_ ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

DLManagedTensor* Tensor::to_legacy_dlpack() const {
  if (read_only_) {
    fail(ErrorKind::kBuffer, "a read-only tensor cannot be exported with DLPack before 1.0, ",
         "which cannot mark it: pass max_version=(1, 0), or copy it");
  }
  return export_as<DLManagedTensor>(*this);
}

bool Tensor::is_compact() const { return tenloom::is_compact(view_); }

int64_t Tensor::byte_size() const { return tenloom::byte_size(shape_, dtype()); }

Ref<Tensor> Tensor::view(std::vector<int64_t> shape, DType dtype, int64_t byte_offset) const {
  if (!is_compact()) {
    fail(ErrorKind::kValue, "a view needs a contiguous tensor, but shape ", tuple_text(shape_),
         " has strides ", tuple_text(strides_));
  }
  const int64_t size = tenloom::byte_size(shape, dtype);
  if (byte_offset < 0 || byte_offset > byte_size() - size) {
    fail(ErrorKind::kValue, "a view of ", size, " bytes at offset ", byte_offset,
         " does not fit in a tensor of ", byte_size(), " bytes");
  }
  DLTensor part = compact_view(view_.data, shape, dtype, device());
  part.byte_offset = view_.byte_offset + byte_offset;
  return make_ref<Tensor>(part, owner_, read_only_);
}

void Tensor::copy_from(const DLTensor& source) {
  validate(source);
  if (read_only_) fail(ErrorKind::kValue, "cannot copy into a read-only tensor");
  if (repeats_elements(view_)) {
    fail(ErrorKind::kValue, "cannot copy into a tensor whose elements share memory");
  }
  if (!std::ranges::equal(shape_, shape_of(source))) {
    fail(ErrorKind::kValue, "cannot copy a tensor of shape ", tuple_text(shape_of(source)),
         " into one of shape ", tuple_text(shape_));
  }
  if (DType(source.dtype) != dtype()) {
    fail(ErrorKind::kType, "cannot copy ", DType(source.dtype), " into a tensor of ", dtype());
  }
  if (!device().is_host() || !Device(source.device).is_host()) {
    gpu::copy(source, view_);
  } else if (may_overlap(source, view_)) {
    copy_elements(Tensor(source, nullptr).clone(Device())->view_, view_);
  } else {
    copy_elements(source, view_);
  }
}

Ref<Tensor> Tensor::clone(Device device) const {
  Ref<Tensor> copy = empty(shape_, dtype(), device);
  copy->copy_from(view_);
  return copy;
}

}  // namespace tenloom
