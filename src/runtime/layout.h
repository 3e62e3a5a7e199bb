// Queries on the memory layout of a DLTensor, and copies between layouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tenloom/dlpack.h"
#include "tenloom/dtype.h"

namespace tenloom {

inline constexpr int kMaxRank = 64;

inline std::span<const int64_t> shape_of(const DLTensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}

inline char* first_element(const DLTensor& tensor) {
  return static_cast<char*>(tensor.data) + tensor.byte_offset;
}

/// The bytes of a compact tensor. Throws if the shape is invalid or the size overflows.
int64_t byte_size(std::span<const int64_t> shape, DType dtype);

/// Throws unless the fields of a tensor from outside are consistent.
void validate(const DLTensor& tensor);

std::vector<int64_t> compact_strides(std::span<const int64_t> shape);

/// Whether the tensor is row-major with no gaps. The strides of empty tensors and of axes of extent
/// 1 do not matter.
bool is_compact(const DLTensor& tensor);

/// Whether two elements are known to share an address, as in a broadcast or a sliding window.
bool repeats_elements(const DLTensor& tensor);

struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool overlaps(const AddressRange& other) const { return begin < other.end && other.begin < end; }
};

/// The addresses that the tensor spans, from its lowest byte to just past its highest.
AddressRange address_range(const DLTensor& tensor);

/// Whether the address ranges of two tensors on the same device intersect.
bool may_overlap(const DLTensor& a, const DLTensor& b);

/// Copies between two host tensors that have the same shape and dtype, and do not overlap.
void copy_elements(const DLTensor& source, const DLTensor& target);

}  // namespace tenloom
