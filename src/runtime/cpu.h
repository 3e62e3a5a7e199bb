// What this process's CPU can do.
#pragma once

#include <set>
#include <string>

namespace tenloom {

/// Instruction set extensions, by LLVM's names for them.
using CpuFeatures = std::set<std::string, std::less<>>;

/// "x86_64" or "aarch64".
const char* host_architecture();

/// Those of the extensions which Tenloom may generate that both CPU and system support.
const CpuFeatures& host_features();

bool host_is_intel();

}  // namespace tenloom
