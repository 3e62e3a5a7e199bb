#include "objects.h"

#include <nanobind/stl/tuple.h>

#include <map>
#include <string>

#include "runtime/text.h"
#include "tenloom/threads.h"

namespace tenloom::python {
namespace {

// The registry is never destroyed, since static destructors run after Python has shut down.
std::map<std::string, nb::object, std::less<>>& registry() {
  static auto* const objects = new std::map<std::string, nb::object, std::less<>>;
  return *objects;
}

void raise_error(ErrorKind kind, std::string_view message) {
  // Users' names may hold any bytes.
  const nb::object text =
      nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
  if (text) PyErr_SetObject(registered(name_of(kind)).ptr(), text.ptr());
}

}  // namespace

nb::handle registered(std::string_view name) {
  const auto found = registry().find(name);
  if (found == registry().end())
    throw std::runtime_error(concat("tenloom has not registered ", name));
  return found->second;
}

std::shared_ptr<PyObject> keep(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* kept) {
            if (!Py_IsInitialized()) return;
            const WithGil gil;
            Py_DECREF(kept);
          }};
}

void raise_in_python() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    raise_error(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void bind_objects(nb::module_& m) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      raise_error(error.kind(), error.what());
    } catch (const std::bad_alloc&) {
      raise_error(ErrorKind::kMemory, "out of memory");
    }
  });
  m.def("register",
        [](const std::string& name, nb::object object) { registry()[name] = std::move(object); });
  m.def("describe_dtype", [](std::string_view name) {
    const DType dtype = DType::parse(name);
    return std::tuple(dtype.name(), int{dtype.code}, int{dtype.bits}, int{dtype.lanes});
  });
  m.def("num_threads", &num_threads, "How many threads a kernel may use, its caller included.");
  m.def("set_num_threads", &set_num_threads, nb::arg("count"),
        "Sets how many threads kernels may use. Zero restores the default.");
}

}  // namespace tenloom::python

NB_MODULE(_core, m) {  // NOLINT(performance-unnecessary-value-param)
  using namespace tenloom::python;
  // Registered classes and functions last as long as the process, by design.
  nb::set_leak_warnings(false);
  m.attr("version") = TENLOOM_VERSION;
  bind_objects(m);
  bind_device(m);
  bind_tensors(m);
  bind_functions(m);
  bind_dispatch(m);
  bind_xla(m);
  bind_files(m);
  bind_ir(m);
  bind_passes(m);
  bind_schedules(m);
  bind_stages(m);
  bind_te(m);
  bind_typing(m);
  bind_compiler(m);
  bind_models(m);
}
