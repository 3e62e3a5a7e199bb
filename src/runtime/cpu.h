// Detects the architecture and the instruction set extensions of the host CPU.
#pragma once

#include <set>
#include <string>

namespace tenloom {

/// Instruction set extensions, by LLVM's names for them.
using CpuFeatures = std::set<std::string, std::less<>>;

/// "x86_64" or "aarch64".
const char* host_architecture();

/// The extensions that Tenloom can generate code for, and that both the CPU and the operating
/// system support.
const CpuFeatures& host_features();

bool host_is_intel();

}  // namespace tenloom
