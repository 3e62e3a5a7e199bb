// The parameters, sizes and result of a function.
#pragma once

#include "ir/traverse.h"

namespace tenloom::ir {

/// As `substitute`, and also in the shapes of buffers. Where a variable of the user's is replaced,
/// subscripts and guards become as exact as they then can be.
NodeRef with_exact_values(const NodeRef& root, const Substitution& values);

/// The dtype that it returns, or DType() if none.
DType result_of(const PrimFunc& func);

/// For a function that script has built: makes an exact index of each variable in a parameter's
/// shape, of each int32 parameter, and of each int64 parameter that bounds a loop.
PrimFuncRef declare_sizes(const PrimFuncRef& func);

/// `func` with these values for scalar parameters and sizes. The parameters among them go.
PrimFuncRef specialize(const PrimFuncRef& func, const Substitution& values);

}  // namespace tenloom::ir
