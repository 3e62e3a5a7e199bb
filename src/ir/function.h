// The parameters, sizes and result of a function.
#pragma once

#include "ir/traverse.h"

namespace tenloom::ir {

/// Like `substitute`, but also substitutes in the shapes of buffers. If a data variable is
/// replaced, subscripts and guards are converted to the index type again wherever that has become
/// possible.
NodeRef with_exact_values(const NodeRef& root, const Substitution& values);

/// The dtype that `func` returns, or DType() if it returns nothing.
DType result_of(const PrimFunc& func);

/// A buffer's stride or offset as the user declared it, and its real value. `refusal` is the error
/// message if the two differ and the address of `buffer`, which may be null, is passed to a call.
struct DeclaredLayout {
  Expr declared;
  Expr real;
  NodeRef buffer;
  std::string refusal;
};

/// Where a declared stride or offset is a variable that `params` do not define, substitutes its
/// real value in `body`. For any other, asserts that the two are equal if the buffer's address is
/// taken.
Stmt with_real_layouts(const Stmt& body, const std::vector<NodeRef>& params,
                       const std::vector<DeclaredLayout>& layouts);

/// A new index variable to replace `scalar`, if that is a size, an int32, or an int64 that bounds a
/// range. Null for any other scalar, which stays data.
VarRef index_for(const Var& scalar, bool is_size, bool bounds_a_range);

/// Replaces the scalars of a function that script has built by the variables that index_for gives.
PrimFuncRef declare_sizes(const PrimFuncRef& func);

/// `func` with these values for scalar parameters and sizes. Those parameters are removed.
PrimFuncRef specialize(const PrimFuncRef& func, const Substitution& values);

}  // namespace tenloom::ir
