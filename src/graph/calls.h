// Inlines the calls between the functions of a module, so that stages fuse across a call, and a
// constant that is passed on is packed for the stage that reads it.
//
//     def f(X, Y): for i: Y[i] = g(X[i])
//     f(A, B); f(B, C)                      ->   for i: B[i] = g(A[i])
//                                                for i: C[i] = g(B[i])
#pragma once

#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::graph {

/// The functions, with no calls left. `confine` is applied to each callee, and must keep its
/// accesses within its parameters, which may be parts of larger buffers.
std::vector<ir::PrimFuncRef> without_calls(
    const std::vector<ir::PrimFuncRef>& functions,
    ir::FunctionRef<ir::PrimFuncRef(const ir::PrimFuncRef&)> confine);

}  // namespace tenloom::graph
