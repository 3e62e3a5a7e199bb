// Dependence analysis: which iterations of a loop may touch the same element.
#pragma once

#include <optional>

#include "arith/image.h"

namespace tenloom::arith {

/// The *separating* loops in `among`: two of the accesses that touch one element are always in the
/// same iteration of such a loop, so it carries no dependence. The accesses are all to one buffer,
/// and `facts` hold outside them.
ir::Vars separating_loops(const Accesses& accesses, const ir::Vars& among, Facts& facts);

/// A buffer through which `loop` may carry a dependence, or null if there is none.
ir::BufferRef shared_between_iterations(const Ref<const ir::For>& loop, Facts& facts);

/// If the first access is a write, and the others touch only elements that it has already written,
/// returns the elements that it writes. The buffer's earlier contents are then never read.
std::optional<Image> set_before_use(const Accesses& accesses, Facts& facts);

}  // namespace tenloom::arith
