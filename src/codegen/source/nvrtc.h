// CUDA's compiler.
#pragma once

#include <string>

#include "ir/gpu.h"

namespace tenloom::codegen {

struct CudaBinary {
  std::string cubin;  // Empty for a GPU that is newer than the compiler.
  std::string ptx;
  std::string report;  // The registers, spills and memory of each kernel.
};

CudaBinary compile_cuda(const std::string& source, const ir::Gpu& gpu);

/// With the version of the one that compiles for this GPU.
std::string nvrtc_name(const ir::Gpu& gpu);

/// Throws if NVRTC is not found.
std::string nvrtc_file();

}  // namespace tenloom::codegen
