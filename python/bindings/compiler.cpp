// Tensor expressions, and compiling them.

#include "driver/compiled_module.h"
#include "ir/build.h"
#include "nodes.h"
#include "te/create_prim_func.h"
#include "te/tensor.h"

namespace tenloom::python {

using namespace ir;

namespace {

void bind_te(nb::module_& m) {
  m.def("binary", [](std::string_view op, const Expr& a, const Expr& b) {
    return te::checked_binary(enum_named<BinaryOp>(op), a, b);
  });
  m.def("var", &te::var);
  m.def("spatial_axis", &te::spatial_axis);
  m.def("reduce_axis", &te::reduce_axis);
  m.def("placeholder", &te::placeholder);
  m.def("compute", &te::compute);
  m.def("read", &te::read);
  m.def("outputs_of", &te::outputs_of);
  m.def("inputs_of", [](const OperationRef& op) { return te::inputs_of(*op); });
  m.def("simple_reducer", [](std::string_view op, DType dtype) {
    return make_reducer(enum_named<BinaryOp>(op), dtype);
  });
  m.def("reducer", &te::reducer);
  m.def("reduce", &te::reduce);
  m.def("create_prim_func", &te::create_prim_func, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace

void bind_compiler(nb::module_& m) {
  bind_te(m);
  nb::class_<Target>(m, "Cpu")
      .def(nb::new_(&Target::from_options))
      .def_ro("architecture", &Target::architecture)
      .def_prop_ro("features", [](const Target& self) {
        return std::vector(self.features.begin(), self.features.end());
      });
  m.def(
      "compile",
      [](std::vector<PrimFuncRef> functions, const Target& target, bool schedule) {
        Ref<Module> module;
        {
          const nb::gil_scoped_release released;
          module = make_ref<driver::CompiledModule>(
              driver::Program{std::move(functions), target, schedule});
        }
        return wrap_as(registered("Executable"), module);
      },
      nb::sig("def compile(functions: collections.abc.Sequence[tenloom.tirx.function.PrimFunc], "
              "cpu: Cpu, "
              "schedule: bool, /) -> tenloom.runtime.module.Executable"));
  m.attr("llvm_version") = codegen::llvm_version();
}

}  // namespace tenloom::python
