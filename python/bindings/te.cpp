// Bindings for tensor expressions and their gradients.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include "ir/build.h"
#include "ir/function.h"
#include "nodes.h"
#include "te/batching.h"
#include "te/control.h"
#include "te/create_prim_func.h"
#include "te/cuts.h"
#include "te/exact.h"
#include "te/gradient/gradient.h"
#include "te/gradient/residuals.h"
#include "te/tensor.h"

namespace tenloom::python {

using namespace ir;

void bind_te(nb::module_& m) {
  m.def("binary", [](std::string_view op, const Expr& a, const Expr& b) {
    return te::graph::checked_binary(enum_named<BinaryOp>(op), a, b);
  });
  m.def("var", &te::graph::var);
  m.def("spatial_axis", &te::graph::spatial_axis);
  m.def("reduce_axis", &te::graph::reduce_axis);
  m.def("placeholder", &te::graph::placeholder);
  m.def("compute", &te::graph::compute);
  m.def("read", &te::graph::read);
  m.def("buffer_like", &te::graph::buffer_like);
  m.def("declared_shape",
        [](const BufferRef& buffer) { return te::graph::declared_shape(*buffer); });
  m.def("extern_stage", &te::graph::extern_stage);
  m.def("as_statement", &te::graph::as_statement);
  m.def("scan", &te::graph::scan);
  m.def(
      "update",
      [](std::string name, const TensorRef& base, Axes axes, Exprs indices, const Expr& value,
         const Expr& condition, const std::optional<ReducerRef>& combiner) {
        return te::graph::update(std::move(name), base, std::move(axes), std::move(indices), value,
                                 condition, combiner.value_or(nullptr));
      },
      nb::arg("name"), nb::arg("base"), nb::arg("axes"), nb::arg("indices"), nb::arg("value"),
      nb::arg("condition"), nb::arg("combiner").none());
  m.def("branch", &te::graph::branch);
  m.def("loop", &te::graph::loop);
  m.def("variable_from", &te::graph::variable_from);
  m.def("requirement", &te::graph::requirement);
  m.def("depends_on_data", &te::graph::depends_on_data);
  m.def("reads_tensors", [](const Expr& e) { return contains<TensorRead>(e); });
  m.def("are_equal", &te::graph::are_equal);
  m.def("call_out", [](std::string_view op, DType dtype, const std::string& name,
                       const std::vector<NodeRef>& args) {
    return te::graph::call_out(enum_named<Intrinsic>(op), dtype, name, args);
  });
  m.def("result_dtype", [](const PrimFuncRef& func) { return result_of(*func); });
  m.def("outputs_of", &te::graph::outputs_of);
  m.def("inputs_of", [](const OperationRef& op) { return te::graph::inputs_of(*op); });
  m.def("simple_reducer", [](std::string_view op, DType dtype) {
    return make_reducer(enum_named<BinaryOp>(op), dtype);
  });
  m.def("reducer", &te::graph::reducer);
  m.def("reduce", &te::graph::reduce);
  using te::graph::Rule;
  using te::graph::Tensors;
  nb::class_<Rule>(m, "GradientRule")
      .def(nb::init<Tensors, Tensors, Tensors, Tensors>())
      .def_ro("outputs", &Rule::outputs)
      .def_ro("heads", &Rule::heads)
      .def_ro("inputs", &Rule::inputs)
      .def_ro("gradients", &Rule::gradients);
  m.def(
      "gradient",
      [](const TensorRef& output, const te::graph::Tensors& inputs,
         const std::optional<TensorRef>& head, const te::graph::Rules& rules) {
        return te::graph::gradient(output, inputs, head.value_or(nullptr), rules);
      },
      nb::arg("output"), nb::arg("inputs"), nb::arg("head").none(), nb::arg("rules"));
  m.def("gradients", &te::graph::gradients);
  m.attr("shared_extreme_tag") = te::graph::kSharedExtreme;
  m.attr("stop_gradient_tag") = te::graph::kStopGradient;
  m.attr("own_gradient_tag") = te::graph::kOwnGradient;
  m.def("batched", &te::graph::batched);
  m.def("with_recomputation", &te::graph::with_recomputation);
  m.def("residuals", &te::graph::residuals);
  m.def("first_reached", &te::graph::first_reached);
  m.def("with_replaced", &te::graph::with_replaced);
  m.def(
      "create_checked_func",
      [](const std::vector<NodeRef>& params, std::string name, const te::graph::Tensors& checks) {
        return te::graph::convert(params, std::move(name), checks).func;
      },
      nb::call_guard<WithoutGil>());
  m.def("create_prim_func", &te::graph::create_prim_func, nb::call_guard<WithoutGil>());
}

}  // namespace tenloom::python
