// Compiles HIP source with hipRTC. This is part of the runtime because AMD's GPUs have no portable
// code like PTX, so the runtime's own kernels need the compiler too.
#pragma once

#include <string>

namespace tenloom::gpu {

struct HipBinary {
  std::string code_object;
  std::string report;  // The registers, spills and memory of each kernel.
};

/// Compiles for an architecture such as "gfx90a". It needs no device.
HipBinary compile_hip(const std::string& source, const std::string& architecture);

/// The path of hipRTC's library, which ends in its version. Throws if hipRTC is not found.
std::string hiprtc_file();

}  // namespace tenloom::gpu
