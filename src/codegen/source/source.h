// Turns lowered kernels into source for a GPU's compiler, and into the images that its driver
// loads.
#pragma once

#include "lower/gpu/split.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::codegen {

/// The kernels in the dialect of the device's type. The result's only image is the source.
gpu::DeviceCode emit_source(const std::vector<lower::DeviceFunction>& kernels, DLDeviceType type);

/// As `emit_source`, but with the images that the GPU's driver loads.
gpu::DeviceCode compile_kernels(const std::vector<lower::DeviceFunction>& kernels,
                                const ir::Gpu& gpu);

/// The kernels' source, or the assembly or the resource report of the vendor's compiler, as
/// `format` asks. The format "source" works for every dialect.
std::string show_kernels(const std::vector<lower::DeviceFunction>& kernels, const ir::Gpu& gpu,
                         std::string_view format);

/// The name and version of the compiler that `compile_kernels` uses. It is "" for OpenCL, whose
/// driver compiles the source.
std::string device_compiler(const ir::Gpu& gpu);

}  // namespace tenloom::codegen
