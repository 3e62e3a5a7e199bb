// Fallbacks: values that a formula takes only when a scalar flag is set, as `a[i]` is in
// `if_then_else(flag[()], a[i], b[i])`. The flag is rarely set, so schedules and layouts are chosen
// for `b[i]`, and `a` is computed only if it is needed.
#pragma once

#include "graph/run.h"

namespace tenloom::graph {

/// The code as it is when no such flag is set.
ir::Stmt without_fallbacks(const ir::Stmt& code);

/// The load of a flag, if the stage's results are read only where that flag is set. Otherwise null.
ir::Expr guarding_flag(const Nest& stage, const Run& run, const Users& users);

}  // namespace tenloom::graph
