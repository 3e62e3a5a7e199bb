// The runtime's n-dimensional array, and its exchange through DLPack.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tenloom/device.h"
#include "tenloom/dlpack.h"
#include "tenloom/dtype.h"
#include "tenloom/object.h"

namespace tenloom {

/// An array with any strides, over memory that Tenloom or another library owns.
class Tensor final : public Object {
 public:
  static constexpr ObjectTag kTag = ObjectTag::kTensor;

  /// Describes the memory of `view`, and keeps `owner` for as long as anything refers to it.
  Tensor(const DLTensor& view, std::shared_ptr<const void> owner, bool read_only = false);
  Tensor(const Tensor&) = delete;

  /// A new tensor that is compact, aligned to 64 bytes and uninitialised.
  static Ref<Tensor> empty(std::vector<int64_t> shape, DType dtype, Device device = {});

  /// These take ownership of `managed`, even if they throw.
  static Ref<Tensor> from_dlpack(DLManagedTensorVersioned* managed);
  static Ref<Tensor> from_dlpack(DLManagedTensor* managed);

  /// The caller owns the result, and calls its deleter once.
  DLManagedTensorVersioned* to_dlpack() const;
  DLManagedTensor* to_legacy_dlpack() const;

  /// The tensor as a DLTensor. Its strides are never null, and on the host or CUDA its
  /// `byte_offset` is zero.
  const DLTensor& dl_tensor() const { return view_; }
  void* data() const { return view_.data; }
  DType dtype() const { return view_.dtype; }
  Device device() const { return view_.device; }
  std::span<const int64_t> shape() const { return shape_; }
  std::span<const int64_t> strides() const { return strides_; }
  bool read_only() const { return read_only_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  bool is_compact() const;
  int64_t byte_size() const;

  /// A view with another shape and dtype over the bytes of this tensor, which must be compact.
  Ref<Tensor> view(std::vector<int64_t> shape, DType dtype, int64_t byte_offset = 0) const;
  /// Copies the elements of a tensor of the same shape and type, which may overlap this one.
  void copy_from(const DLTensor& source);
  /// A compact copy on that device.
  Ref<Tensor> clone(Device device) const;

  ObjectTag tag() const override { return kTag; }

 private:
  DLTensor view_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  std::shared_ptr<const void> owner_;
  bool read_only_;
};

}  // namespace tenloom
