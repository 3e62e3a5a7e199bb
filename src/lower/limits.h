// Limits on the size of the code that is compiled.
#pragma once

#include "ir/nodes.h"

namespace tenloom::lower {

/// Refuses code on which the prover or LLVM would spend many minutes: loops that nest very deeply,
/// or a very long stretch with no loop in it.
void check_limits(const ir::Stmt& body);

}  // namespace tenloom::lower
