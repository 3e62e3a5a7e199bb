// Compiles CUDA source with NVRTC, which is found at run time.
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

/// The name and version of the NVRTC that compiles for this GPU, such as "NVRTC 12.4".
std::string nvrtc_name(const ir::Gpu& gpu);

/// The file of the newest NVRTC that is installed. Throws if there is none.
std::string nvrtc_file();

}  // namespace tenloom::codegen
