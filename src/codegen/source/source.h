// Lowered kernels as the source of a GPU's compiler, and as what its driver loads.
#pragma once

#include "lower/gpu/split.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::codegen {

/// Its one image is the source.
gpu::DeviceCode emit_source(const std::vector<lower::DeviceFunction>& kernels, DLDeviceType type);

/// With the images that the GPU's driver loads.
gpu::DeviceCode compile_kernels(const std::vector<lower::DeviceFunction>& kernels,
                                const ir::Gpu& gpu);

/// The source, or what the vendor's compiler makes or says of it. "source" is that of any dialect.
std::string show_kernels(const std::vector<lower::DeviceFunction>& kernels, const ir::Gpu& gpu,
                         std::string_view format);

/// The name and version of what compiles its source ahead of the driver, if anything does.
std::string device_compiler(const ir::Gpu& gpu);

}  // namespace tenloom::codegen
