// The operations that are not formulas: updates, branches, loops, and sizes that come from data.
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// `combiner` may be null. See UpdateOp.
ir::TensorRef update(std::string name, const ir::TensorRef& base, ir::Axes axes, ir::Exprs indices,
                     const ir::Expr& value, const ir::Expr& condition, ir::ReducerRef combiner);

/// The two sides must have the same shapes.
Tensors branch(std::string name, const ir::Expr& condition, Tensors then_values,
               Tensors else_values);

/// See LoopOp.
Tensors loop(std::string name, ir::AxisRef counter, Tensors init, Tensors update,
             const Tensors& state, bool stops_early);

/// A variable for an integer that may read tensors, and so is not known until the function runs.
/// It may be used in shapes. If it `is_size`, a negative value ends the call with an error.
ir::VarRef variable_from(const std::string& name, const ir::Expr& value, bool is_size);

/// A size that is 1 where `condition` holds. Elsewhere the call raises ValueError with `complaint`,
/// which is the name of the size's stage.
ir::VarRef requirement(const ir::Expr& condition, const std::string& complaint);
inline constexpr std::string_view kRequirementTag = "requirement";

/// Whether `root` uses such a variable.
bool depends_on_data(const ir::NodeRef& root);

}  // namespace tenloom::te::graph
