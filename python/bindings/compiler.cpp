// Tensor expressions, and compiling them.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "autoschedule/machine.h"
#include "codegen/source/source.h"
#include "driver/cache.h"
#include "driver/compiled_module.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "nodes.h"
#include "te/create_prim_func.h"
#include "te/cuts.h"
#include "te/gradient/gradient.h"
#include "te/gradient/residuals.h"
#include "te/tensor.h"
#include "tenloom/compiler.h"

namespace tenloom::python {

using namespace ir;

namespace {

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
  m.def("call_out", [](std::string_view op, DType dtype, const std::string& name,
                       const std::vector<NodeRef>& args) {
    return te::graph::call_out(enum_named<Intrinsic>(op), dtype, name, args);
  });
  m.def("outputs_of", &te::graph::outputs_of);
  m.def("inputs_of", [](const OperationRef& op) { return te::graph::inputs_of(*op); });
  m.def("simple_reducer", [](std::string_view op, DType dtype) {
    return make_reducer(enum_named<BinaryOp>(op), dtype);
  });
  m.def("reducer", &te::graph::reducer);
  m.def("reduce", &te::graph::reduce);
  m.def(
      "gradient",
      [](const TensorRef& output, const te::graph::Tensors& inputs,
         const std::optional<TensorRef>& head) {
        return te::graph::gradient(output, inputs, head.value_or(nullptr));
      },
      nb::arg("output"), nb::arg("inputs"), nb::arg("head").none());
  m.def("gradients", &te::graph::gradients);
  m.attr("stop_gradient_tag") = te::graph::kStopGradient;
  m.def("residuals", &te::graph::residuals);
  m.def("first_reached", &te::graph::first_reached);
  m.def("with_replaced", &te::graph::with_replaced);
  m.def("create_prim_func", &te::graph::create_prim_func, nb::call_guard<WithoutGil>());
}

using Strings = std::vector<std::string>;
using driver::CompiledModule;

nb::object compile_program(std::vector<PrimFuncRef> functions, const Target& target, bool schedule,
                           const nb::bytes& object) {
  std::string known(object.c_str(), object.size());
  Ref<Module> module;
  {
    const WithoutGil released;
    module = make_ref<CompiledModule>(driver::Program{std::move(functions), target, schedule},
                                      std::move(known));
  }
  return wrap_as(registered("Executable"), module);
}

}  // namespace

void bind_compiler(nb::module_& m) {
  bind_te(m);
  nb::class_<Target>(m, "Cpu")
      .def(nb::new_(&Target::from_options))
      .def_static("exactly",
                  [](std::string architecture, const Strings& features) {
                    return Target{std::move(architecture), {features.begin(), features.end()}};
                  })
      .def("with_gpu",
           [](Target self, int32_t type, std::string architecture, int64_t threads,
              int64_t shared_bytes) {
             self.gpu = Gpu::from_options(static_cast<DLDeviceType>(type), std::move(architecture),
                                          threads, shared_bytes);
             return self;
           })
      .def_prop_ro("gpu",
                   [](const Target& self)
                       -> std::optional<std::tuple<int32_t, std::string, int64_t, int64_t>> {
                     if (!self.gpu) return std::nullopt;
                     return std::tuple(int32_t{self.gpu->type}, self.gpu->architecture,
                                       self.gpu->max_threads, self.gpu->shared_bytes);
                   })
      .def_ro("architecture", &Target::architecture)
      .def_prop_ro(
          "features",
          [](const Target& self) { return Strings(self.features.begin(), self.features.end()); })
      .def_prop_ro("runs_here", &Target::runs_here)
      .def_prop_ro("is_this_one", [](const Target& self) {
        return Target{self.architecture, self.features} == Target::host();
      });
  m.def("compile", &compile_program,
        nb::sig("def compile(functions: collections.abc.Sequence[tenloom.tirx.function.PrimFunc], "
                "cpu: Cpu, schedule: bool, known_object: bytes, /) -> "
                "tenloom.runtime.module.Executable"));
  m.def("compiled_parts", [](const Ref<Module>& module, std::string_view purpose) {
    const CompiledModule& compiled = CompiledModule::of(*module, purpose);
    const driver::Program& program = compiled.program();
    return std::tuple(program.functions, program.target, program.schedule,
                      nb::bytes(compiled.object().data(), compiled.object().size()));
  });
  m.def(
      "export_library",
      [](const Ref<Module>& module, const std::filesystem::path& path, std::string cc,
         Strings arguments) {
        export_library(*module, path, {std::move(cc), std::move(arguments)});
      },
      nb::call_guard<WithoutGil>());
  m.def("explain", [](const Ref<Module>& module) {
    return driver::explain(CompiledModule::of(*module, "explained").program());
  });
  m.def("tunable_figures", &autoschedule::Machine::tunable_figures);
  m.def("hash_of_schedule", [](const PrimFuncRef& func, const Target& target) {
    return structural_hash(driver::scheduled(func, {{func}, target})->body);
  });
  m.def("remember_tuning",
        [](const PrimFuncRef& func, const Target& target, const PrimFuncRef& tuned) {
          driver::remember_tuning({{func}, target}, tuned);
        });
  m.def("cache_folder", [] { return driver::cache_folder().value_or("").string(); });
  m.def("nvrtc_file", &codegen::nvrtc_file);
  m.def("llvm_version", &codegen::llvm_version);
  m.def("compiler_build", &driver::compiler_build);
}

}  // namespace tenloom::python
