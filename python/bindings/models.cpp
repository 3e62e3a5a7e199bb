// Bindings for compiling, loading and exporting whole models.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include "codegen/llvm/jit.h"
#include "driver/export_model.h"
#include "driver/fingerprint.h"
#include "interruptible.h"
#include "ir/traverse.h"
#include "nodes.h"
#include "pytorch.h"
#include "runtime/memory.h"
#include "runtime/model_params.h"
#include "te/elements.h"

namespace tenloom::python {
namespace {

struct KernelCounts {
  std::atomic<size_t> done{0};
  std::atomic<size_t> total{0};
};

}  // namespace

void bind_models(nb::module_& m) {
  using ModelCode = driver::CompiledModel;
  using Path = std::filesystem::path;
  const nb::call_guard<WithoutGil> without_gil;
  m.def("trim_heap", &trim_heap, without_gil);
  m.def(
      "fingerprints",
      [](const std::vector<std::pair<uintptr_t, size_t>>& blocks, bool on_pytorchs_threads) {
        const BorrowedThreads threads(on_pytorchs_threads ? pytorch::threads() : nullptr);
        return driver::fingerprints(ir::transformed(blocks, [](const auto& block) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          return std::span(reinterpret_cast<const char*>(block.first), block.second);
        }));
      },
      nb::arg("blocks"), nb::arg("on_pytorchs_threads") = false,
      "Hashes on the threads that will run the kernels, since any others would spin beside those.");
  m.def("elements_of", &te::graph::elements_of);
  nb::class_<ModelCode>(m, "ModelCode")
      .def_prop_ro("runs_here",
                   [](const ModelCode& self) {
                     return self.target.runs_here() &&
                            (!self.target.gpu || Device(self.target.gpu->type, 0).exists());
                   })
      .def(
          "load",
          [](const ModelCode& self) {
            require_runnable(self.target.architecture, self.target.features);
            return module_of(codegen::load_model_objects(self.plan, self.objects));
          },
          without_gil)
      .def(nb::new_([](const nb::bytes& plan, const std::vector<nb::bytes>& objects,
                       const ir::Target& target) {
        const auto text = [](const nb::bytes& b) { return std::string(b.c_str(), b.size()); };
        return ModelCode{ir::transformed(objects, text), ModelPlan::decode(text(plan)), target};
      }))
      .def_prop_ro(
          "parts",
          [](const ModelCode& self) {
            const auto bytes = [](const std::string& s) { return nb::bytes(s.data(), s.size()); };
            return std::pair(bytes(self.plan.encode()), ir::transformed(self.objects, bytes));
          })
      .def_ro("target", &ModelCode::target)
      .def_prop_ro("constant_names",
                   [](const ModelCode& self) {
                     return ir::transformed(self.plan.constants, [](auto& c) { return c.name; });
                   })
      .def("take_notes_from",
           [](ModelCode& self, const ModelCode& other) {
             self.plan.fixed = other.plan.fixed;
             self.plan.unused = other.plan.unused;
           })
      .def("note_weights",
           [](ModelCode& self, const Params& fixed, std::vector<std::string> unused) {
             for (const auto& [name, values] : fixed)
               self.plan.fixed.push_back({name, contents_of(values)});
             self.plan.unused = std::move(unused);
           })
      .def(
          "export",
          [](const ModelCode& self, const Params& params, const Path& library,
             const Path& param_file, const std::string& cc) {
            driver::export_model(self, params, {absolute(library), absolute(param_file)}, cc);
          },
          without_gil);
  m.def("is_model_library", [](const Path& path) { return driver::is_model_library(path); });
  // This has its own binding since a path need not be UTF-8, as a packed call's strings must be.
  m.def(
      "load_model_params",
      [](const Ref<Module>& model, const Path& path) {
        const std::array<Any, 1> args{path.string()};
        model->get("load_params")->call(args);
      },
      without_gil);
  m.def("with_aliases", &graph::with_aliases, without_gil);
  m.def("compile_model", [](const ir::PrimFuncRef& func, const ir::Target& target,
                            const driver::Progress& progress) {
    // The compiler's thread records its progress, and the caller's reports it, with the GIL.
    const auto counts = std::make_shared<KernelCounts>();
    const auto record = [counts](size_t done, size_t total) {
      counts->done = done;
      counts->total = total;
    };
    const auto report = [&] {
      if (counts->total > 0) progress(counts->done, counts->total);
    };
    ModelCode code =
        interruptibly([=] { return driver::compile_model({{func}, target}, record); }, report);
    report();
    return code;
  });
}

}  // namespace tenloom::python
