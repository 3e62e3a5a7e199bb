// Recognizes the term of a quantized sum, however the formula spells it, as
//
//     scales * (stored_a - zero_a) * (stored_b - zero_b)
#pragma once

#include <array>
#include <optional>

#include "arith/facts.h"
#include "graph/run.h"

namespace tenloom::graph {

/// The integer `stored - zero`, in int32. The zero point changes less often along the sum than the
/// stored value does.
struct Quantized {
  ir::Expr stored;
  ir::Expr zero;

  ir::Expr value() const { return stored - zero; }
};

/// The factors of a sum's term. The `sides` are the two that change most often along the sum, and
/// the `scales` are the rest.
struct Factors {
  std::array<ir::Expr, 2> sides;
  ir::Exprs scales;
  /// A side may have a float added after its scale, as `m` is in `x * (s * q + m)`. The term then
  /// has a second summand, which is the other side times these factors.
  ir::Exprs offset = {};
  size_t offset_side = 0;  // The side that `offset` multiplies: `x` in the example.

  /// Nothing unless the stage is an unguarded sum of products, in int32 or float32, that reads
  /// narrow elements or masks out bit fields.
  static std::optional<Factors> of(const Nest& stage);

  /// Nothing unless the side is an integer of at most 16 bits, minus a zero point.
  std::optional<Quantized> quantized(size_t side, const Nest& stage) const;
  /// The value of `quantized(side)`, with any padding as `if c: stored - zero else 0`.
  ir::Expr integer(size_t side, const Nest& stage) const;
  /// The bfloat16 that the side widens, or null if it is something else.
  ir::Expr bfloat16(size_t side) const;

  /// The spatial loops that this side uses and the other does not.
  ir::Loops own_loops(size_t side, const Nest& stage) const;
  /// Whether each side has a loop of its own, along which the other side is reused.
  bool is_contraction(const Nest& stage) const;
  /// The reduction loop along which it is best to take `count` terms at once, if that pays along
  /// any.
  std::optional<ir::Loop> loop_to_group(const Nest& stage, int count) const;

  /// `value` times all the scales.
  ir::Expr scaled(ir::Expr value) const;
  /// A copy with `change` applied to each scale and to each factor of the offset.
  Factors with_coefficients(ir::FunctionRef<ir::Expr(const ir::Expr&)> change) const;
};

/// `e` with its integer arithmetic on loop variables converted to the index type wherever it cannot
/// wrap, since indices simplify further.
ir::Expr with_exact_indices(const ir::Expr& e, arith::Facts& facts);

}  // namespace tenloom::graph
