// What a formula falls back on when one flag is set, as in `if_then_else(is_spoilt[()], a[i],
// b[i])`. That is the rare case, which should cost nothing otherwise.
#pragma once

#include "graph/run.h"

namespace tenloom::graph {

/// The code as it is when no such flag is set.
ir::Stmt without_fallbacks(const ir::Stmt& code);

/// The read of the flag without which nothing needs the stage's result, or null.
ir::Expr flag_that_needs(const Nest& stage, const Run& run, const Users& users);

}  // namespace tenloom::graph
