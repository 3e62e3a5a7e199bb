// The global function that sorts along an axis, which no tensor expression can state.
#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "contrib/library.h"
#include "runtime/on_host.h"
#include "runtime/status.h"
#include "runtime/text.h"
#include "runtime/thread_pool.h"

namespace tenloom::contrib {
namespace {

/// Maps elements to unsigned keys of the same order. Both zeros are equal, and NaNs come last.
class SortKeys {
 public:
  explicit SortKeys(DType dtype)
      : dtype_(dtype),
        sign_(uint64_t{1} << (8 * dtype.bytes() - 1)),
        infinity_(infinity_of(dtype)) {}

  uint64_t key(const char* element) const {
    uint64_t bits = 0;
    std::memcpy(&bits, element, dtype_.bytes());
    if (!dtype_.is_float()) return dtype_.is_signed() ? bits ^ sign_ : bits;
    const uint64_t magnitude = bits & (sign_ - 1);
    if (magnitude > infinity_) return sign_ + infinity_ + 1;
    return bits == magnitude ? sign_ + magnitude : sign_ - magnitude;
  }

 private:
  static uint64_t infinity_of(DType dtype) {
    if (dtype.is_half()) return dtype == kFloat16 ? 0x7c00 : 0x7f80;
    return dtype == kFloat32 ? 0x7f800000 : 0x7ff0000000000000;
  }

  DType dtype_;
  uint64_t sign_;
  uint64_t infinity_;
};

struct Item {
  uint64_t key;
  int64_t position;

  auto operator<=>(const Item&) const = default;
};

/// A stable LSD radix sort, with one pass for each byte in which the keys differ.
void radix_sort(std::vector<Item>& items, int64_t key_bytes) {
  std::vector<Item> spare(items.size());
  for (int64_t shift = 0; shift < 8 * key_bytes; shift += 8) {
    std::array<size_t, 256> offsets{};
    for (const Item& item : items) ++offsets[item.key >> shift & 0xff];
    if (std::ranges::count(offsets, items.size()) == 1) continue;
    std::exclusive_scan(offsets.begin(), offsets.end(), offsets.begin(), size_t{0});
    for (const Item& item : items) spare[offsets[item.key >> shift & 0xff]++] = item;
    items.swap(spare);
  }
}

/// Puts at least the `wanted` smallest items first, in order.
void sort_first(std::vector<Item>& items, int64_t wanted, int64_t key_bytes) {
  constexpr int64_t kMinItemsForRadix = 100;
  constexpr int64_t kPartialSortRatio = 16;
  if (wanted * kPartialSortRatio < std::ssize(items)) {
    std::ranges::partial_sort(items, items.begin() + wanted);
  } else if (std::ssize(items) < kMinItemsForRadix) {
    std::ranges::sort(items);
  } else {
    radix_sort(items, key_bytes);
  }
}

/// (data, positions, axis, is_ascending): along the axis, the int64 positions of the elements in
/// their order, as many as `positions` has room for. Equal elements keep their order.
void argsort(Args args) {
  constexpr int64_t kCyclesEach = 40;
  const Ref<Tensor> data = compact_tensor(args, 0, Use::kRead);
  const Ref<Tensor> out = compact_tensor(args, 1, Use::kWrite);
  const int64_t axis = args[2].as_int();
  std::vector<int64_t> shape(data->shape().begin(), data->shape().end());
  if (axis < 0 || axis >= std::ssize(shape) || out->shape().size() != shape.size())
    fail(ErrorKind::kValue, "there is no axis ", axis, " in the shape ", tuple_text(shape));
  const int64_t length = std::exchange(shape[axis], out->shape()[axis]);
  const int64_t wanted = shape[axis];
  if (out->dtype() != kInt64 || !std::ranges::equal(shape, out->shape()) || wanted > length)
    fail(ErrorKind::kValue, "cannot take ", wanted, " of ", length, " elements as int64 positions");
  const DType dtype = data->dtype();
  if (dtype.is_vector() || dtype.code == kDLComplex || dtype.bits > 64)
    fail(ErrorKind::kType, "cannot sort elements of ", dtype);
  if (out->byte_size() == 0) return;

  const int64_t inner =
      std::reduce(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
  const int64_t bytes = dtype.bytes();
  const uint64_t flip = args[3].as_int() != 0 ? 0 : UINT64_MAX;
  const SortKeys sort_keys(dtype);
  auto sort_rows = [&](int64_t begin, int64_t end) {
    std::vector<Item> items(length);
    for (int64_t row = begin; row < end; ++row) {
      const char* from = static_cast<const char*>(data->data()) +
                         (row / inner * length * inner + row % inner) * bytes;
      for (int64_t i = 0; i < length; ++i)
        items[i] = {sort_keys.key(from + i * inner * bytes) ^ flip, i};
      sort_first(items, wanted, bytes);
      int64_t* to = static_cast<int64_t*>(out->data()) + row / inner * wanted * inner + row % inner;
      for (int64_t i = 0; i < wanted; ++i) to[i * inner] = items[i].position;
    }
  };
  const ParallelTask task = [](void* closure, int64_t begin, int64_t end) {
    return to_status([&] { (*static_cast<decltype(sort_rows)*>(closure))(begin, end); });
  };
  check_status(parallel_for(task, &sort_rows, out->byte_size() / kInt64.bytes() / wanted,
                            length * kCyclesEach));
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const Library kSort{{"tenloom.argsort", 4, on_host(without_result(argsort))}};

}  // namespace
}  // namespace tenloom::contrib
