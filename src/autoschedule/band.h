// The columns that a mask leaves to a tile of rows, if the mask is linear in the axes. With `last`
// as the tile's last row, `if j <= i: s else -inf` has the band `[0, last + 1)`.
#pragma once

#include <optional>

#include "ir/compare.h"
#include "ir/loops.h"

namespace tenloom::autoschedule {

/// What a value is in the masked columns, unless it is NaN.
enum class Masked : uint8_t { kUnknown, kZero, kMinusInfinity };

/// The columns `[first, end)`, outside which a choice gives `value` for every row of a tile. Either
/// end may be null.
struct Band {
  ir::Expr first;
  ir::Expr end;
  Masked value = Masked::kUnknown;

  bool has_ends_of(const Band& other) const {
    return ir::same(first, other.first) && ir::same(end, other.end);
  }
};

/// The band of a choice between a value and zero or minus infinity. `tile` has the loops over the
/// points of one tile.
std::optional<Band> band_of(const ir::Call& choice, const ir::VarRef& column,
                            const ir::Loops& tile);

}  // namespace tenloom::autoschedule
