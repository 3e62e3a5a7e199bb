// Bindings for targets, compiling, exporting and `explain`.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "autoschedule/machine.h"
#include "codegen/llvm/jit.h"
#include "codegen/source/nvrtc.h"
#include "driver/build_id.h"
#include "driver/cache.h"
#include "driver/compiled_module.h"
#include "driver/explanation.h"
#include "interruptible.h"
#include "ir/compare.h"
#include "nodes.h"
#include "runtime/gpu/hiprtc.h"
#include "tenloom/compiler.h"

namespace tenloom::python {

using namespace ir;

namespace {

using Strings = std::vector<std::string>;
using driver::CompiledModule;

using GpuFields = std::tuple<int32_t, std::string, int64_t, int64_t, int64_t>;

GpuFields fields_of(const Gpu& gpu) {
  return {gpu.type, gpu.architecture, gpu.max_threads, gpu.shared_bytes, gpu.processors};
}

nb::object compile_program(std::vector<PrimFuncRef> functions, const Target& target, bool schedule,
                           const nb::bytes& object) {
  const Ref<Module> module =
      interruptibly([program = driver::Program{std::move(functions), target, schedule},
                     known = std::string(object.c_str(), object.size())] {
        return make_ref<CompiledModule>(program, known);
      });
  return wrap_as(registered("Executable"), module);
}

}  // namespace

void bind_compiler(nb::module_& m) {
  nb::class_<Target>(m, "Target")
      .def(nb::new_(&Target::from_options))
      .def_static("exactly",
                  [](std::string architecture, const Strings& features) {
                    return Target{std::move(architecture), {features.begin(), features.end()}};
                  })
      .def("with_gpu",
           [](Target self, const GpuFields& fields) {
             const auto& [type, architecture, threads, shared_bytes, processors] = fields;
             self.gpu = Gpu::from_options({static_cast<DLDeviceType>(type), architecture, threads,
                                           shared_bytes, processors});
             return self;
           })
      .def_prop_ro("gpu",
                   [](const Target& self) {
                     return self.gpu ? std::optional(fields_of(*self.gpu)) : std::nullopt;
                   })
      .def_static("gpu_of", [](Device device) { return fields_of(Gpu::of(device)); })
      .def_ro("architecture", &Target::architecture)
      .def_prop_ro(
          "features",
          [](const Target& self) { return Strings(self.features.begin(), self.features.end()); })
      .def_prop_ro("warp_size",
                   [](const Target& self) {
                     return self.gpu && self.gpu->type != kDLOpenCL ? self.gpu->warp_size() : 1;
                   })
      .def_prop_ro("runs_here", &Target::runs_here)
      .def_prop_ro("is_this_one", [](const Target& self) {
        return Target{self.architecture, self.features} == Target::host();
      });
  m.def("compile", &compile_program,
        nb::sig("def compile(functions: collections.abc.Sequence[tenloom.tirx.function.PrimFunc], "
                "target: Target, schedule: bool, known_object: bytes, /) -> "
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
  m.def("load_llvm_ir", [](const nb::bytes& code) {
    return interruptibly([text = std::string(code.c_str(), code.size())] {
      return Ref<Module>(codegen::load_object(codegen::assemble(text, Target::host())));
    });
  });
  using driver::KernelExplanation;
  nb::class_<KernelExplanation>(m, "KernelExplanation")
      .def_ro("label", &KernelExplanation::label)
      .def_ro("runs_at_load", &KernelExplanation::runs_at_load)
      .def_ro("stages", &KernelExplanation::stages)
      .def_ro("notes", &KernelExplanation::notes)
      .def_ro("script", &KernelExplanation::script)
      .def_ro("operations", &KernelExplanation::operations)
      .def_ro("bytes", &KernelExplanation::bytes)
      .def_ro("arithmetic_cycles", &KernelExplanation::arithmetic_cycles)
      .def_ro("memory_cycles", &KernelExplanation::memory_cycles);
  nb::class_<driver::Explanation>(m, "Explanation")
      .def_ro("machine", &driver::Explanation::machine)
      .def_ro("kernels", &driver::Explanation::kernels)
      .def_ro("text", &driver::Explanation::text);
  m.def("explain_model", [](const PrimFuncRef& func, const Target& target) {
    return interruptibly([=] { return driver::explain_model({{func}, target}); });
  });
  m.def("explain", [](const Ref<Module>& module) {
    return interruptibly(
        [=] { return driver::explain(CompiledModule::of(*module, "explained").program()); });
  });
  m.def("tunable_figures", &autoschedule::Machine::tunable_figures);
  m.def("hash_of_schedule", [](const PrimFuncRef& func, const Target& target) {
    return interruptibly(
        [=] { return structural_hash(driver::scheduled(func, {{func}, target})->body); });
  });
  m.def("remember_tuning",
        [](const PrimFuncRef& func, const Target& target, const PrimFuncRef& tuned) {
          driver::remember_tuning({{func}, target}, tuned);
        });
  m.def("cache_folder", [] { return driver::cache_folder().value_or("").string(); });
  m.def("nvrtc_file", &codegen::nvrtc_file);
  m.def("hiprtc_file", &gpu::hiprtc_file);
  m.def("llvm_version", &codegen::llvm_version);
  m.def("compiler_build", &driver::compiler_build);
}

}  // namespace tenloom::python
