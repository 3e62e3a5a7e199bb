// Which iterations of a loop touch the same memory.
#pragma once

#include <optional>

#include "arith/image.h"

namespace tenloom::arith {

/// Those of the loops `among` in which any two of the accesses, all of one buffer, are in the same
/// iteration whenever they touch one element. `facts` hold outside the accesses.
ir::Vars separating_loops(const Accesses& accesses, const ir::Vars& among, Facts& facts);

/// A buffer through which one iteration of `loop` may affect another, or null if there is none.
ir::BufferRef shared_between_iterations(const Ref<const ir::For>& loop, Facts& facts);

/// The elements that the first of the accesses sets, if the others touch only those, and only
/// once they are set. What the buffer held before then plays no part.
std::optional<Image> set_before_use(const Accesses& accesses, Facts& facts);

}  // namespace tenloom::arith
