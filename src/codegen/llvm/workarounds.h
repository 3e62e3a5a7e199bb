#pragma once

#include "codegen/llvm/unit.h"
#include "ir/nodes.h"
#include "ir/target.h"

namespace tenloom::codegen {

/// Keeps LLVM's back end from what it does badly. This comes after optimisation, which
/// would undo it.
void work_around_back_end(const Unit& unit, const ir::Target& target);

/// LLVM 22's loop vectorizer does a conditional division that all lanes share only if the first
/// lane needs it. So a loop that may have one is marked, on its `back_edge`, to stay scalar.
void work_around_vectorizer(const Unit& unit, const ir::For& loop, Value back_edge);

/// The register allocator takes every loop to be as long as any other. So it would spill a tile's
/// accumulators, to keep the constants of an epilogue that has two short loops.
void weigh_loop(const Unit& unit, const ir::For& loop, Value back_edge);

}  // namespace tenloom::codegen
