// The parameters, sizes and result of a function.
#pragma once

#include "ir/traverse.h"

namespace tenloom::ir {

/// As `substitute`, and also in the shapes of buffers. Where a variable of the user's is replaced,
/// subscripts and guards become as exact as they then can be.
NodeRef with_exact_values(const NodeRef& root, const Substitution& values);

/// The dtype that it returns, or DType() if none.
DType result_of(const PrimFunc& func);

/// A stride or an offset as a user declared it, and as it really is. `refusal` is the error if the
/// two differ and `buffer`, which may be null, is lent to a call.
struct DeclaredLayout {
  Expr declared;
  Expr real;
  NodeRef buffer;
  std::string refusal;
};

/// Gives the real values to those that are variables which `params` do not define, and checks the
/// others.
Stmt with_real_layouts(const Stmt& body, const std::vector<NodeRef>& params,
                       const std::vector<DeclaredLayout>& layouts);

/// The exact index that stands for a size, for an int32, or for an int64 that bounds a range. Null
/// for any other scalar, which stays data.
VarRef index_for(const Var& scalar, bool is_size, bool bounds_a_range);

/// For a function that script has built: replaces its scalars by those indices.
PrimFuncRef declare_sizes(const PrimFuncRef& func);

/// `func` with these values for scalar parameters and sizes. The parameters among them go.
PrimFuncRef specialize(const PrimFuncRef& func, const Substitution& values);

}  // namespace tenloom::ir
