#include "runtime/layout.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "runtime/text.h"

namespace tenloom {
namespace {

bool is_empty(const DLTensor& tensor) {
  return std::ranges::find(shape_of(tensor), 0) != shape_of(tensor).end();
}

std::vector<int64_t> strides_of(const DLTensor& tensor) {
  if (!tensor.strides) return compact_strides(shape_of(tensor));
  return {tensor.strides, tensor.strides + tensor.ndim};
}

/// One loop of a copy, with its strides in bytes.
struct CopyAxis {
  int64_t extent = 1;
  int64_t source_stride = 0;
  int64_t target_stride = 0;
};

/// The loop nest of a copy, outermost first, with at least two loops. They are sorted by the
/// target's strides, and adjacent ones are fused where both layouts allow it.
std::vector<CopyAxis> copy_axes(const DLTensor& source, const DLTensor& target) {
  const int64_t item = DType(source.dtype).bytes();
  const std::vector<int64_t> from = strides_of(source);
  const std::vector<int64_t> to = strides_of(target);
  std::vector<CopyAxis> axes;
  for (int d = 0; d < source.ndim; ++d) {
    if (source.shape[d] > 1) axes.push_back({source.shape[d], from[d] * item, to[d] * item});
  }
  std::ranges::sort(axes, std::greater(), [](CopyAxis a) { return std::abs(a.target_stride); });
  std::vector<CopyAxis> merged;
  for (CopyAxis axis : axes) {
    if (!merged.empty() && merged.back().source_stride == axis.source_stride * axis.extent &&
        merged.back().target_stride == axis.target_stride * axis.extent) {
      axis.extent *= merged.back().extent;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  while (merged.size() < 2) merged.insert(merged.begin(), CopyAxis{});
  // The loop with the smallest source stride becomes one of the two innermost, which `copy_plane`
  // tiles, so that a transpose reuses the cache lines of both sides.
  const auto densest = std::ranges::min_element(
      merged, {}, [](CopyAxis a) { return a.extent == 1 ? INT64_MAX : std::abs(a.source_stride); });
  const auto innermost = merged.end() - 1;
  if (densest + 1 < innermost) std::rotate(densest, densest + 1, innermost);
  return merged;
}

/// Copies two loops in square tiles. `item`, the bytes of an element, is a compile-time constant
/// for the common sizes, so that memcpy becomes one move.
template <class ItemSize>
void copy_plane(const char* from, char* to, CopyAxis rows, CopyAxis columns, ItemSize item) {
  constexpr int64_t kTile = 32;
  for (int64_t top = 0; top < rows.extent; top += kTile) {
    for (int64_t left = 0; left < columns.extent; left += kTile) {
      for (int64_t r = top; r < std::min(top + kTile, rows.extent); ++r) {
        for (int64_t c = left; c < std::min(left + kTile, columns.extent); ++c) {
          std::memcpy(to + r * rows.target_stride + c * columns.target_stride,
                      from + r * rows.source_stride + c * columns.source_stride, item);
        }
      }
    }
  }
}

void copy_nest(const char* from, char* to, std::span<const CopyAxis> axes, int64_t item) {
  const CopyAxis axis = axes.front();
  const bool dense_rows = axes.back().source_stride == item && axes.back().target_stride == item;
  if (axes.size() == 1) {
    std::memcpy(to, from, axis.extent * item);
  } else if (axes.size() > 2 || dense_rows) {
    for (int64_t i = 0; i < axis.extent; ++i) {
      copy_nest(from + i * axis.source_stride, to + i * axis.target_stride, axes.subspan(1), item);
    }
  } else if (item == 1) {
    copy_plane(from, to, axis, axes[1], std::integral_constant<size_t, 1>());
  } else if (item == 2) {
    copy_plane(from, to, axis, axes[1], std::integral_constant<size_t, 2>());
  } else if (item == 4) {
    copy_plane(from, to, axis, axes[1], std::integral_constant<size_t, 4>());
  } else if (item == 8) {
    copy_plane(from, to, axis, axes[1], std::integral_constant<size_t, 8>());
  } else {
    copy_plane(from, to, axis, axes[1], static_cast<size_t>(item));
  }
}

}  // namespace

int64_t byte_size(std::span<const int64_t> shape, DType dtype) {
  if (shape.size() > kMaxRank) {
    fail(ErrorKind::kValue, "a tensor has at most ", kMaxRank, " dimensions, not ", shape.size());
  }
  // Zero extents are left out, so that the strides of an empty tensor cannot overflow either.
  int64_t size = dtype.bytes();
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail(ErrorKind::kValue, "shape ", tuple_text(shape), " has a negative extent");
    empty |= extent == 0;
    if (extent > 0 && __builtin_mul_overflow(size, extent, &size)) {
      fail(ErrorKind::kValue, "a ", dtype, " tensor of shape ", tuple_text(shape),
           " would be larger than 2^63 bytes");
    }
  }
  return empty ? 0 : size;
}

void validate(const DLTensor& tensor) {
  const DType dtype = tensor.dtype;
  if (tensor.ndim < 0 || (tensor.ndim > 0 && !tensor.shape)) {
    fail(ErrorKind::kValue, "a tensor of rank ", tensor.ndim, " has no valid shape");
  }
  if (dtype.bytes() == 0 || dtype.bits % 8 != 0) {
    fail(ErrorKind::kBuffer, "elements of ", dtype, " are not a whole number of bytes");
  }
  if (byte_size(shape_of(tensor), dtype) > 0 && !tensor.data) {
    fail(ErrorKind::kValue, "a tensor of shape ", tuple_text(shape_of(tensor)), " has no data");
  }
}

std::vector<int64_t> compact_strides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t d = shape.size(); d > 1; --d) {
    strides[d - 2] = strides[d - 1] * std::max<int64_t>(shape[d - 1], 1);
  }
  return strides;
}

bool is_compact(const DLTensor& tensor) {
  if (!tensor.strides) return true;
  int64_t expected = 1;
  for (int d = tensor.ndim - 1; d >= 0; --d) {
    if (tensor.shape[d] != 1 && tensor.strides[d] != expected) return is_empty(tensor);
    expected *= tensor.shape[d];
  }
  return true;
}

bool repeats_elements(const DLTensor& tensor) {
  if (is_compact(tensor)) return false;
  for (int d = 0; d < tensor.ndim; ++d) {
    if (tensor.shape[d] == 1) continue;
    const int64_t stride = std::abs(tensor.strides[d]);
    if (stride == 0) return true;
    // Elements repeat if one step along another axis equals a number of steps within axis `d`.
    for (int other = 0; other < tensor.ndim; ++other) {
      const int64_t other_stride = std::abs(tensor.strides[other]);
      if (other != d && tensor.shape[other] > 1 && other_stride % stride == 0 &&
          other_stride / stride < tensor.shape[d]) {
        return true;
      }
    }
  }
  return false;
}

AddressRange address_range(const DLTensor& tensor) {
  const int64_t item = DType(tensor.dtype).bytes();
  const auto first = reinterpret_cast<uintptr_t>(first_element(tensor));
  AddressRange range{first, first + item};
  int64_t compact_stride = 1;
  for (int d = tensor.ndim - 1; d >= 0; --d) {
    if (tensor.shape[d] == 0) return {};
    const int64_t stride = tensor.strides ? tensor.strides[d] : compact_stride;
    const int64_t last_offset = (tensor.shape[d] - 1) * stride * item;
    if (stride < 0) {
      range.begin += last_offset;
    } else {
      range.end += last_offset;
    }
    compact_stride *= tensor.shape[d];
  }
  return range;
}

bool may_overlap(const DLTensor& a, const DLTensor& b) {
  // OpenCL's buffers are opaque handles, so only ranges within the same buffer are comparable.
  return (a.device.device_type != kDLOpenCL || a.data == b.data) &&
         address_range(a).overlaps(address_range(b));
}

void copy_elements(const DLTensor& source, const DLTensor& target) {
  if (is_empty(source)) return;
  copy_nest(first_element(source), first_element(target), copy_axes(source, target),
            DType(source.dtype).bytes());
}

}  // namespace tenloom
