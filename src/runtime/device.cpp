// Parses and prints the names of devices, and queries their drivers.
#include "tenloom/device.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "runtime/gpu/driver.h"
#include "runtime/text.h"

namespace tenloom {
namespace {

struct NamedDevice {
  std::string_view name;
  DLDeviceType type;
};

// The first name of each type is the one that is printed. Later ones are aliases.
constexpr auto kNamedDevices = std::to_array<NamedDevice>({
    {"cpu", kDLCPU},
    {"cuda", kDLCUDA},
    {"cuda_host", kDLCUDAHost},
    {"opencl", kDLOpenCL},
    {"vulkan", kDLVulkan},
    {"metal", kDLMetal},
    {"vpi", kDLVPI},
    {"rocm", kDLROCM},
    {"rocm_host", kDLROCMHost},
    {"ext_dev", kDLExtDev},
    // TVM has codes for these devices, so its programs may name them.
    {"aocl", DLDeviceType{5}},
    {"sdaccel", DLDeviceType{6}},
    {"webgpu", DLDeviceType{15}},
    {"hexagon", DLDeviceType{16}},
    {"aocl_sw_emu", DLDeviceType{5}},
    {"llvm", kDLCPU},
    {"c", kDLCPU},
    {"stackvm", kDLCPU},
    {"gpu", kDLCUDA},
    {"nvptx", kDLCUDA},
    {"cl", kDLOpenCL},
});

}  // namespace

Device Device::parse(std::string_view name, int32_t default_index) {
  name = name.substr(0, name.find(' '));
  const size_t colon = name.find(':');
  const auto* found = std::ranges::find(kNamedDevices, name.substr(0, colon), &NamedDevice::name);
  if (found == kNamedDevices.end()) {
    fail(ErrorKind::kValue, "unknown device '", name, "': expected one of ",
         join(kNamedDevices, [](const NamedDevice& known) { return known.name; }));
  }
  int32_t index = default_index;
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, index);
    if (stop != end || error != std::errc()) index = -1;
  }
  if (index < 0) fail(ErrorKind::kValue, "the index of device '", name, "' must be 0 or more");
  return {found->type, index};
}

std::string Device::type_name() const {
  const auto* found = std::ranges::find(kNamedDevices, type, &NamedDevice::type);
  return found != kNamedDevices.end() ? std::string(found->name) : concat("device", int{type});
}

std::string Device::name() const { return concat(type_name(), ':', index); }

bool Device::exists() const {
  try {
    if (type != kDLCPU) gpu::driver_of(*this);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void Device::synchronize() const {
  if (!is_host()) gpu::driver_of(*this).synchronize();
}

}  // namespace tenloom
