#include "objects.h"

#include <nanobind/stl/optional.h>

#include <nanobind/operators.h>
#include <nanobind/stl/tuple.h>

#include <map>
#include <string>

#include "runtime/gpu/driver.h"
#include "runtime/text.h"
#include "tenloom/threads.h"

namespace tenloom::python {
namespace {

// Never destroyed, since Python has ended by then.
std::map<std::string, nb::object, std::less<>>& registry() {
  static auto* const objects = new std::map<std::string, nb::object, std::less<>>;
  return *objects;
}

void raise_error(ErrorKind kind, std::string_view message) {
  // Users' names may hold any bytes.
  const nb::object text =
      nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
  PyErr_SetObject(registered(name_of(kind)).ptr(), text.ptr());
}

/// None for a CPU.
template <auto field>
auto property(Device device) {
  return device.is_host() ? std::nullopt
                          : std::optional(gpu::driver_of(device).properties().*field);
}

void bind_device(nb::module_& m) {
  nb::class_<Device>(m, "Device", "A place where tensors live, such as cpu:0.")
      .def("__init__",
           [](Device* self, int32_t code, int32_t index) {
             const Device unchecked(static_cast<DLDeviceType>(code), index);
             new (self) Device(Device::parse(unchecked.name()));
           })
      .def_static("_parse", &Device::parse)
      .def_prop_ro("type", &Device::type_name)
      .def_ro("index", &Device::index)
      .def_prop_ro("exist", &Device::exists)
      .def("dlpack_device_type", [](Device self) { return static_cast<int>(self.type); })
      .def("sync", &Device::synchronize, nb::call_guard<WithoutGil>(),
           "Waits for the device's work. A CPU kernel is done when its call returns.")
      .def_prop_ro("device_name", &property<&gpu::Properties::name>)
      .def_prop_ro("compute_version", &property<&gpu::Properties::version>)
      .def_prop_ro("max_threads_per_block", &property<&gpu::Properties::max_threads>)
      .def_prop_ro("max_shared_memory_per_block", &property<&gpu::Properties::shared_bytes>)
      .def_prop_ro("warp_size", &property<&gpu::Properties::warp_size>)
      .def_prop_ro("multi_processor_count", &property<&gpu::Properties::processors>)
      .def(
          "__eq__",
          [](Device self, nb::handle other) {
            return nb::isinstance<Device>(other) && nb::cast<Device>(other) == self;
          },
          nb::arg("other").none())
      .def("__hash__", [](Device self) { return int64_t{self.type} << 32 | self.index; })
      .def("__reduce__",
           [](Device self) {
             return nb::make_tuple(registered("device"), nb::make_tuple(self.name()));
           })
      .def("__str__", &Device::name)
      .def("__repr__", [](Device self) {
        return concat("device(type='", self.type_name(), "', index=", self.index, ')');
      });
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
  bind_device(m);
}

}  // namespace tenloom::python

NB_MODULE(_core, m) {  // NOLINT(performance-unnecessary-value-param)
  using namespace tenloom::python;
  // Registered classes and functions last as long as the process, by design.
  nb::set_leak_warnings(false);
  m.attr("version") = TENLOOM_VERSION;
  bind_objects(m);
  bind_tensors(m);
  bind_functions(m);
  bind_dispatch(m);
  bind_xla(m);
  bind_files(m);
  bind_ir(m);
  bind_passes(m);
  bind_schedules(m);
  bind_stages(m);
  bind_compiler(m);
  bind_models(m);
}
