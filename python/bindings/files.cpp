// Bindings for loading modules, and for reading and writing parameter files.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>

#include <filesystem>

#include "objects.h"
#include "runtime/file.h"
#include "tenloom/params.h"

namespace tenloom::python {

namespace {

using NamedTensors = std::vector<std::pair<nb::str, Ref<Tensor>>>;

template <class Load>
NamedTensors named(const Load& load) {
  Params params;
  {
    const WithoutGil released;
    params = load();
  }
  NamedTensors entries;
  for (const auto& [name, tensor] : params) {
    const nb::object text = nb::steal(PyUnicode_FromStringAndSize(name.c_str(), std::ssize(name)));
    if (!text.is_valid()) {
      PyErr_Clear();
      fail(ErrorKind::kValue, "cannot read the parameters: the name '", name, "' is not UTF-8");
    }
    entries.emplace_back(nb::str(text), tensor);
  }
  return entries;
}

}  // namespace

void bind_files(nb::module_& m) {
  using Path = std::filesystem::path;
  const nb::call_guard<WithoutGil> without_gil;
  m.def("load_module", [](const Path& path) { return load_module(path); }, without_gil);
  m.def("save_params", [](const Params& params) {
    const std::string bytes = save_params(params);
    return nb::bytearray(bytes.data(), bytes.size());
  });
  m.def("load_params", [](const Ref<Tensor>& bytes) {
    return named([&] {
      return load_params(
          {static_cast<const char*>(bytes->data()), static_cast<size_t>(bytes->byte_size())});
    });
  });
  m.def(
      "save_params_to_file",
      [](const Params& params, const Path& path) { save_params_to_file(params, path); },
      without_gil);
  m.def("load_params_from_file",
        [](const Path& path) { return named([&] { return load_params_from_file(path); }); });
  m.def("replace_file", [](const Path& path, const std::function<void(Path)>& write) {
    AtomicFile file(path);
    write(file.temporary_path());
    file.commit();
  });
}

}  // namespace tenloom::python
