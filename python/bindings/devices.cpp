// Bindings for `Device`.
#include <nanobind/stl/optional.h>

#include "objects.h"
#include "runtime/gpu/driver.h"
#include "runtime/text.h"

namespace tenloom::python {
namespace {

/// One field of a GPU's properties, or None for a CPU.
template <auto field>
auto property(Device device) {
  return device.is_host() ? std::nullopt
                          : std::optional(gpu::driver_of(device).properties().*field);
}

}  // namespace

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

}  // namespace tenloom::python
