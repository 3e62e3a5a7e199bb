#pragma once

#include "ir/nodes.h"

namespace tenloom::lower {

/// Takes the modes that a user gave to loops as wishes. A loop stays parallel or vectorized only
/// if its iterations are independent, a long vector is cut into short ones, and a loop over a
/// GPU's threads becomes one for the CPU.
ir::PrimFuncRef settle_modes(const ir::PrimFuncRef& func);

}  // namespace tenloom::lower
