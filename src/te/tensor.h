// Tensor expressions: a graph of operations, each a formula over the outputs of earlier ones.
#pragma once

#include <string>
#include <vector>

#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::te::graph {

using Tensors = std::vector<ir::TensorRef>;

ir::VarRef var(std::string name, DType dtype);
ir::AxisRef spatial_axis(std::string name, const ir::Expr& extent);
ir::Axes axes_over(const ir::Exprs& shape, const std::string& prefix = "ax");
ir::AxisRef reduce_axis(std::string name, const ir::Expr& begin, const ir::Expr& end);

ir::TensorRef placeholder(std::string name, ir::Exprs shape, DType dtype);

/// One tensor for each expression of `body`. A reduction that is not the whole body becomes a
/// stage of its own.
Tensors compute(std::string name, ir::Axes axes, ir::Exprs body, std::string tag = "",
                ir::Attributes attributes = {});

/// What an extern stage's body sees in place of a tensor.
ir::BufferRef buffer_like(std::string name, const ir::Exprs& shape, DType dtype);
/// The extents of such a buffer, as they were given.
ir::Exprs declared_shape(const ir::Buffer& buffer);

/// One tensor for each output buffer, which `body` must fill. It is an expression or a statement.
Tensors extern_stage(std::string name, Tensors inputs, ir::Buffers input_buffers,
                     ir::Buffers output_buffers, const ir::NodeRef& body, std::string tag = "");

/// An expression as a statement, and a statement as it is.
ir::Stmt as_statement(const ir::NodeRef& code);

/// One tensor for each state, whose first axis is time.
Tensors scan(std::string name, Tensors init, Tensors update, const Tensors& state,
             std::string tag = "");
ir::TensorRef copy_of(const ir::TensorRef& tensor, std::string name);

/// A kCallPacked or a kCallExtern. A buffer among the arguments goes as a tensor or as a pointer.
ir::Expr call_out(ir::Intrinsic op, DType dtype, const std::string& name,
                  const std::vector<ir::NodeRef>& args);

Tensors outputs_of(const ir::OperationRef& op);
/// The tensors that `root` reads or takes a variable from, in order of first use.
Tensors tensors_in(const ir::NodeRef& root);
Tensors inputs_of(const ir::Operation& op);

/// The operations that `outputs` depend on, their own included, with producers before consumers.
/// The inputs of each are taken from `formula_of(op)`.
std::vector<ir::OperationRef> operations_reachable_from(
    const Tensors& outputs, ir::FunctionRef<ir::OperationRef(const ir::OperationRef&)> formula_of);
std::vector<ir::OperationRef> operations_reachable_from(const Tensors& outputs);
using TensorKey = std::pair<const ir::Operation*, int64_t>;
inline TensorKey key_of(const ir::SymbolicTensor& t) { return {t.op.get(), t.value_index}; }

inline bool is_same_tensor(const ir::SymbolicTensor& a, const ir::SymbolicTensor& b) {
  return a.op == b.op && a.value_index == b.value_index;
}

ir::Expr read(const ir::TensorRef& tensor, ir::Exprs indices);

/// `first and second`. It short-circuits if `second` reads a tensor, which `first` may be guarding.
ir::Expr both(const ir::Expr& first, const ir::Expr& second);

/// As ir::binary, but refuses a constant zero divisor and a constant shift count out of range.
ir::Expr checked_binary(ir::BinaryOp op, const ir::Expr& a, const ir::Expr& b);

/// `choice`, with the comparisons in its condition made exact if it guards loads.
ir::Expr with_guard(const ir::Expr& choice);

/// A reducer whose results and identities are cast to the dtypes of its operands.
ir::ReducerRef reducer(ir::Vars lhs, ir::Vars rhs, ir::Exprs result, ir::Exprs identity,
                       ir::Exprs merge);

/// One expression for each source. `where` may be null, and `init` empty.
ir::Exprs reduce(const ir::ReducerRef& combiner, const ir::Exprs& source, const ir::Axes& axes,
                 const ir::Expr& where, ir::Exprs init);

}  // namespace tenloom::te::graph
