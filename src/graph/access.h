// How a nest touches memory, and what its work costs.
#pragma once

#include <optional>
#include <vector>

#include "arith/estimate.h"
#include "arith/polynomial.h"
#include "schedule/nest.h"

namespace tenloom::graph {

/// One load or store, by its position in its buffer.
struct Access {
  arith::Polynomial address;
  int64_t elements = 1;  // More in the load of a word, whose strides then count words.

  /// How far one step of `loop` moves it, if every step moves it equally.
  std::optional<arith::Polynomial> stride(const ir::VarRef& loop) const;
  bool has_stride(const ir::VarRef& loop, int64_t count) const;
  /// Whether a vector along `loop` is a broadcast or one run of elements, in either direction.
  bool is_dense_along(const ir::VarRef& loop) const;
  /// Or else a shuffle of one short run: it has a small stride, or repeats each element.
  bool is_nearly_dense_along(const ir::VarRef& loop) const;
  /// Whether neighbours along `loop` read some of the same elements, at other steps of `tap`.
  bool overlaps(const ir::VarRef& loop, const ir::Loop& tap) const;
};

std::vector<Access> reads_in(const ir::NodeRef& root, const schedule::Nest& nest);
/// The first read of the largest buffer among those that are `wanted`, or null.
const ir::Load* largest_read(const ir::NodeRef& root,
                             ir::FunctionRef<bool(const ir::Load&)> wanted);
/// Whether its loads are in bounds at every point of the nest, whatever conditions they are under.
bool is_safe_anywhere(const ir::Expr& e, const schedule::Nest& nest);
/// The first store or combination in `root`.
Access write_in(const ir::Stmt& root, const schedule::Nest& nest);

/// Whether a subscript in `value` adds a reduction loop to a spatial one, so that neighbouring
/// outputs read the same elements.
bool slides(const ir::Expr& value, const schedule::Nest& nest);

/// The largest constant that `code` divides the loop's variable by, perhaps shifted, or 1.
int64_t divisor_of(const ir::Loop& loop, const ir::NodeRef& code);

/// The loop at `position` keeps `size` iterations, which divides its extent, inside a new one.
void split_off(schedule::Nest& stage, size_t position, int64_t size);

/// Whether `code` can be written in terms of `outer * extent(inner) + inner` alone.
bool runs_on(const ir::Stmt& code, const ir::Loop& outer, const ir::Loop& inner);

using arith::estimate;
using arith::volume;

/// The bytes of the widest data in `root`, outside subscripts.
int64_t widest_element(const ir::NodeRef& root);

}  // namespace tenloom::graph
