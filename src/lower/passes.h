// The passes of lowering. lower.cpp lists them in order.
#pragma once

#include "ir/nodes.h"
#include "ir/target.h"

namespace tenloom::lower {

/// Temporaries of one dtype and shape share memory where their lives do not overlap.
ir::Stmt reuse_buffers(const ir::Stmt& body);

/// Leaves loops, conditions and stores. A Combine stays only where it sums a vector's lanes, or
/// in a loop over a GPU's threads.
ir::Stmt remove_blocks(const ir::Stmt& body);

/// Gives each buffer one dimension, and each allocation a constant or a variable for its size.
ir::PrimFuncRef flatten_buffers(const ir::PrimFuncRef& func);

/// Moves each condition as far out as it can go, and makes it a loop's bound where it is one.
ir::Stmt hoist_guards(const ir::Stmt& body);

/// An unrolled loop around a vectorized one that copies a square tile to its transpose becomes
/// shuffles of whole vectors.
ir::Stmt transpose_tiles(const ir::Stmt& body);

ir::Stmt unroll_loops(const ir::Stmt& body);

/// A guarded vector gets a plain version for when all its lanes are active, and a masked one.
ir::Stmt vectorize_loops(const ir::Stmt& body, const ir::Target& target);

/// Directly nested parallel loops become one, whose digits are their variables.
ir::Stmt collapse_parallel_loops(const ir::Stmt& body);

struct HalfInstructions {
  bool float16 = false;   // To float32, and back.
  bool bfloat16 = false;  // From float32. The other way is a shift.
};

/// Leaves float16 and bfloat16 values only where they are moved, and in the conversions that the
/// target has instructions for.
ir::PrimFuncRef expand_halves(const ir::PrimFuncRef& func, HalfInstructions instructions);

/// Leaves only operators that mean the same in LLVM, for the operands that they now get: there is
/// no floor division, float min or max, zero divisor or oversized shift.
ir::Stmt expand_operators(const ir::Stmt& body, const ir::Target& target);

/// Leaves no call for a function that has a vector form.
ir::Stmt expand_math(const ir::Stmt& body);

}  // namespace tenloom::lower
