// Builds and checks updates, branches, loops, and variables that come from data.
#include "te/control.h"

#include "ir/build.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "runtime/text.h"
#include "te/exact.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

void require_alike(const std::string& name, std::string_view roles, const Tensors& a,
                   const Tensors& b) {
  if (a.empty() || a.size() != b.size()) {
    fail(ErrorKind::kValue, "'", name, "': ", roles, " must be as many tensors, and at least one, ",
         "but are ", a.size(), " and ", b.size());
  }
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i]->dtype == b[i]->dtype && std::ranges::equal(a[i]->shape, b[i]->shape, are_equal))
      continue;
    fail(ErrorKind::kValue, "'", name, "': ", roles,
         " must have the same dtype and shape, but are ", a[i]->dtype, tuple_text(a[i]->shape),
         " and ", b[i]->dtype, tuple_text(b[i]->shape));
  }
}

Tensors checked_outputs(const OperationRef& op) {
  if (contains<Reduce>(op))
    fail(ErrorKind::kValue, "'", op->name, "': compute each reduction as a stage of its own");
  verify_node(*op);
  return outputs_of(op);
}

}  // namespace

TensorRef update(std::string name, const TensorRef& base, Axes axes, Exprs indices,
                 const Expr& value, const Expr& condition, ReducerRef combiner) {
  read(base, indices);  // Only for its check of the subscripts.
  return checked_outputs(make<UpdateOp>(std::move(name), "", base, std::move(axes),
                                        std::move(indices), cast(base->dtype, value),
                                        cast(kBool, condition), std::move(combiner)))[0];
}

Tensors branch(std::string name, const Expr& condition, Tensors then_values, Tensors else_values) {
  require_alike(name, "the results of the two sides", then_values, else_values);
  return checked_outputs(make<BranchOp>(std::move(name), "", cast(kBool, condition),
                                        std::move(then_values), std::move(else_values)));
}

Tensors loop(std::string name, AxisRef counter, Tensors init, Tensors update, const Tensors& state,
             bool stops_early) {
  require_alike(name, "the first values and the state", init, state);
  require_alike(name, "the state and what the body gives", state, update);
  for (size_t i = 0; i < state.size(); ++i) {
    // The states are overwritten one after another, so an update that is another state is copied.
    const auto is_update = [&](const TensorRef& other) {
      return is_same_tensor(*other, *update[i]);
    };
    if (!is_update(state[i]) && std::ranges::any_of(state, is_update))
      update[i] = copy_of(update[i], update[i]->op->name + "_next");
  }
  return checked_outputs(make<LoopOp>(std::move(name), "", std::move(counter), std::move(init),
                                      std::move(update), state, stops_early));
}

VarRef variable_from(const std::string& name, const Expr& value, bool is_size) {
  if (!value->dtype.is_integer() || value->dtype.is_vector())
    fail(ErrorKind::kType, "'", name, "': expected an integer, got ", value->dtype);
  const DType dtype = value->dtype.is_signed() && value->dtype.bits <= 32 ? kInt32 : kInt64;
  const Expr plain =
      value.as<Reduce>() ? read(compute(name + "_total", {}, {value})[0], {}) : value;
  return make<Var>(dtype, name, dtype, is_size, 0, compute(name, {}, {cast(dtype, plain)})[0]);
}

VarRef requirement(const Expr& condition, const std::string& complaint) {
  const Expr verdict = select(condition, constant(kInt32, 1), constant(kInt32, -1));
  return make<Var>(kInt32, "holds", kInt32, true, 0,
                   compute(complaint, {}, {verdict}, std::string(kRequirementTag))[0]);
}

bool depends_on_data(const NodeRef& root) {
  bool found = false;
  for_each<Var>(root, [&](const Var& var) { found |= static_cast<bool>(var.source); });
  return found;
}

bool has_shape_from_data(const TensorRef& tensor) {
  return std::ranges::any_of(tensor->shape, depends_on_data);
}

}  // namespace tenloom::te::graph
