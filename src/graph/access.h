// The memory accesses of a loop nest: their strides, their overlaps and the widths of their
// elements.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "arith/estimate.h"
#include "arith/polynomial.h"
#include "schedule/nest.h"

namespace tenloom::graph {

/// One load or store, as its row-major offset in its buffer.
struct Access {
  arith::Polynomial address;
  int64_t elements = 1;  // Above 1 for the load of a word, whose strides count words.

  /// The change of the offset for each iteration of `loop`. Nothing unless the offset is linear in
  /// it.
  std::optional<arith::Polynomial> stride(const ir::VarRef& loop) const;
  bool has_stride(const ir::VarRef& loop, int64_t count) const;
  /// Whether a vector along `loop` is a broadcast or is contiguous, in either direction.
  bool is_dense_along(const ir::VarRef& loop) const;
  /// Whether a vector along `loop` is dense, or is a shuffle of one short contiguous load: the
  /// access has a small stride, or repeats each element.
  bool is_nearly_dense_along(const ir::VarRef& loop) const;
  /// Whether different iterations of `loop` read the same element at different iterations of `tap`,
  /// as neighbouring outputs of a convolution do.
  bool overlaps(const ir::VarRef& loop, const ir::Loop& tap) const;
};

/// The loads in `root`. A pack of neighbouring elements counts as one load of a word.
std::vector<Access> reads_in(const ir::NodeRef& root, const schedule::Nest& nest);
/// The first read of the largest buffer among those that are `wanted`, or null.
const ir::Load* largest_read(const ir::NodeRef& root,
                             ir::FunctionRef<bool(const ir::Load&)> wanted);
const ir::Load* largest_read(const ir::NodeRef& root);
/// Whether the loads in `e` are in bounds at every point of the nest, even without the conditions
/// that guard them, so that `e` can be evaluated speculatively.
bool is_safe_anywhere(const ir::Expr& e, const schedule::Nest& nest);
/// The access that the first Store or Combine in `root` makes.
Access write_in(const ir::Stmt& root, const schedule::Nest& nest);

/// Whether `value` reads a sliding window: a subscript uses both a reduction loop and a spatial
/// loop, as `x[i + k]` does.
bool slides(const ir::Expr& value, const schedule::Nest& nest);
/// As `slides`, for only the reduction loops `taps`.
bool slides_along(const ir::Expr& value, const ir::Loops& taps, const schedule::Nest& nest);

/// The largest constant `c` for which `code` has `i // c` or `(i + offset) // c`, where `i` is the
/// loop's variable. It is 1 if there is none.
int64_t divisor_of(const ir::Loop& loop, const ir::NodeRef& code);

/// Splits the loop at `position` by `size`, which must divide its extent.
///
///     for i in n: S(i)   ->   for group in n / size: for i in size: S(group * size + i)
void split_off(schedule::Nest& stage, size_t position, int64_t size);

/// Whether `code` depends on the two loops only through `outer * extent(inner) + inner`, so that
/// its addresses need no division once they are fused.
bool fuses_without_division(const ir::Stmt& code, const ir::Loop& outer, const ir::Loop& inner);

using arith::estimate;
using arith::volume;

/// The size in bytes of the widest data type in `root`, outside subscripts. A 16-bit float counts
/// as float32.
int64_t widest_element(const ir::NodeRef& root);

/// `items`, such as a shape or subscripts, with the one at `position` moved to the end.
template <class Item>
std::vector<Item> moved_to_end(std::vector<Item> items, size_t position) {
  const auto moved = items.begin() + static_cast<ptrdiff_t>(position);
  std::rotate(moved, moved + 1, items.end());
  return items;
}

}  // namespace tenloom::graph
