// Steers LLVM away from known miscompilations and slow code.
#pragma once

#include "codegen/llvm/unit.h"
#include "ir/nodes.h"
#include "ir/target.h"

namespace tenloom::codegen {

/// Rewrites the divisions, comparisons and masked accesses that LLVM's back end handles badly. This
/// comes after optimisation, which would undo it.
void work_around_back_end(const Unit& unit, const ir::Target& target);

/// LLVM 22's loop vectorizer executes a predicated, loop-invariant division only if the first lane
/// needs it. LLVM 14's loses a conditional store to one element, if that element had no value
/// before. So a loop that may have either is marked, on its `back_edge`, to stay scalar.
void work_around_vectorizer(const Unit& unit, const ir::For& loop, Value back_edge);

/// Gives `back_edge` branch weights from the loop's trip count. Without them the register allocator
/// takes all loops to be equally long, and so spills a tile's accumulators in order to keep the
/// constants of an epilogue that is nested in two short loops.
void weigh_loop(const Unit& unit, const ir::For& loop, Value back_edge);

}  // namespace tenloom::codegen
