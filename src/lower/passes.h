// The passes of lowering. lower.cpp lists them in order, and each pass's file opens with a sketch.
#pragma once

#include "ir/nodes.h"
#include "ir/target.h"

namespace tenloom::lower {

/// Lets temporaries of one dtype and shape share memory where their lifetimes do not overlap.
ir::Stmt reuse_buffers(const ir::Stmt& body);

/// Replaces blocks by loops, conditions and stores. A Combine stays only where it reduces across a
/// vector's lanes, or in a loop over a GPU's threads.
ir::Stmt remove_blocks(const ir::Stmt& body);

/// Gives each buffer one dimension, and each allocation a constant or a variable for its size.
ir::PrimFuncRef flatten_buffers(const ir::PrimFuncRef& func);

/// Moves each condition as far out as it can go, and makes a limit on a loop's variable its extent.
ir::Stmt hoist_guards(const ir::Stmt& body);

/// An unrolled loop around a vectorized one that copies a square tile to its transpose becomes
/// shuffles of whole vectors.
ir::Stmt transpose_tiles(const ir::Stmt& body);

/// Replaces each unrolled loop by copies of its body. One with a symbolic extent becomes serial.
ir::Stmt unroll_loops(const ir::Stmt& body);

/// Replaces vectorized loops by vector operations. Under a guard, a vector gets an unmasked version
/// for when all its lanes are active, and a masked one.
ir::Stmt vectorize_loops(const ir::Stmt& body, const ir::Target& target);

/// Fuses directly nested parallel loops into one, and recovers their variables by division.
ir::Stmt collapse_parallel_loops(const ir::Stmt& body);

/// The conversions of 16-bit floats that the target has instructions for.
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

/// Replaces each math function that has a vector form by arithmetic.
ir::Stmt expand_math(const ir::Stmt& body);

}  // namespace tenloom::lower
