// Lowered kernels as the source of a GPU's compiler, and as what its driver loads.
#pragma once

#include "lower/gpu/split.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::codegen {

/// Its one image is the source.
gpu::DeviceCode emit_source(const std::vector<lower::DeviceFunction>& kernels, DLDeviceType type);

struct CudaBinary {
  std::string cubin;  // Empty for a GPU that is newer than the compiler.
  std::string ptx;
  std::string report;  // The registers, spills and memory of each kernel.
};

CudaBinary compile_cuda(const std::string& source, const ir::Gpu& gpu);

/// The name and version of what compiles its source ahead of the driver, if anything does.
std::string device_compiler(const ir::Gpu& gpu);

/// Throws if NVRTC is not found.
std::string nvrtc_file();

}  // namespace tenloom::codegen
