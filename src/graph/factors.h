// A sum's terms as products of narrow numbers: what quantized formulas are, however they are spelt.
#pragma once

#include <array>
#include <optional>

#include "arith/facts.h"
#include "graph/run.h"

namespace tenloom::graph {

/// The integer `stored - zero`, in int32. The zero changes less often than the other.
struct Quantized {
  ir::Expr stored;
  ir::Expr zero;

  ir::Expr value() const { return stored - zero; }
};

/// The two factors that change most often from step to step, and all the others.
struct Factors {
  std::array<ir::Expr, 2> sides;
  ir::Exprs scales;
  /// A side may have a float added after its scale, as in `x * (s * q + m)`. That adds to the term
  /// the other side times these factors.
  ir::Exprs offset = {};
  size_t offset_side = 0;  // The other one.

  /// Nothing unless the stage is a plain sum of products, in int32 or float32.
  static std::optional<Factors> of(const Nest& stage);

  /// Nothing unless that side is an integer of at most 16 bits, less a zero.
  std::optional<Quantized> quantized(size_t side, const Nest& stage) const;
  /// That integer, with its padding outside the subtraction again.
  ir::Expr integer(size_t side, const Nest& stage) const;
  /// Null unless that side is a widened bfloat16.
  ir::Expr bfloat16(size_t side) const;

  /// The spatial loops that this side uses and the other does not.
  ir::Loops own_loops(size_t side, const Nest& stage) const;
  /// Whether each side is reused along a loop of the other's.
  bool is_contraction(const Nest& stage) const;
  /// The loop of which `count` steps are best taken at once, if that would pay along any.
  std::optional<ir::Loop> loop_to_group(const Nest& stage, int count) const;

  ir::Expr scaled(ir::Expr value) const;
  /// With each scale and each factor of the offset as `change` gives it.
  Factors with_coefficients(ir::FunctionRef<ir::Expr(const ir::Expr&)> change) const;
};

/// `e` with its integer arithmetic on loop variables done in indices, which simplify further.
ir::Expr with_exact_indices(const ir::Expr& e, arith::Facts& facts);

}  // namespace tenloom::graph
