// The operations that are not formulas: updates, branches, loops, and sizes that come from data.
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// `base` with `value` written, or combined, at `indices`, as UpdateOp says. `combiner` may be
/// null.
ir::TensorRef update(std::string name, const ir::TensorRef& base, ir::Axes axes, ir::Exprs indices,
                     const ir::Expr& value, const ir::Expr& condition, ir::ReducerRef combiner);

/// Chooses between two lists of tensors, of the same dtypes and shapes, as BranchOp says.
Tensors branch(std::string name, const ir::Expr& condition, Tensors then_values,
               Tensors else_values);

/// The last values of a state that is updated at each step of `counter`, as LoopOp says.
Tensors loop(std::string name, ir::AxisRef counter, Tensors init, Tensors update,
             const Tensors& state, bool stops_early);

/// A variable for an integer that may read tensors, and so is not known until the function runs.
/// It may be used in shapes. If it `is_size`, a negative value ends the call with an error.
ir::VarRef variable_from(const std::string& name, const ir::Expr& value, bool is_size);

/// A run-time check, in the form of a size that is 1 if `condition` holds. Otherwise the call
/// raises ValueError with `complaint`, which is kept as the name of the stage that computes the
/// size.
ir::VarRef requirement(const ir::Expr& condition, const std::string& complaint);
inline constexpr std::string_view kRequirementTag = "requirement";

/// Whether `root` uses a variable from `variable_from` or `requirement`.
bool depends_on_data(const ir::NodeRef& root);
bool has_shape_from_data(const ir::TensorRef& tensor);

}  // namespace tenloom::te::graph
