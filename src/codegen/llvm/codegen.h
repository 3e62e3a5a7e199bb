// Turns lowered functions into machine code, through LLVM's C API.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "ir/nodes.h"
#include "ir/target.h"
#include "runtime/library.h"

namespace tenloom::codegen {

/// A kernel's two lowered functions, which take the signature's slots as their parameters. `derive`
/// computes the derived slots, and `run` does the work.
struct LoweredKernel {
  Signature signature;
  ir::PrimFuncRef derive;
  ir::PrimFuncRef run;
};

enum class Format : uint8_t { kObject, kAssembly, kLlvmIr, kBitcode };

/// What an object exports.
struct Exports {
  std::string table = kLibrarySymbol;  // The function that returns the LibraryTable.
  std::string model_plan = {};         // Exported under kPlanSymbol, unless it is empty.
  gpu::DeviceCode device_code = {};
};

/// A position-independent library of these kernels. Its kernels are reached only through the
/// LibraryTable that it exports. `imports` are texts of LLVM IR, whose functions they may call.
std::string generate(const std::vector<LoweredKernel>& kernels,
                     const std::set<std::string>& imports, const ir::Target& target, Format format,
                     const Exports& exports = {});

/// Compiles a library that `generate` gave as LLVM IR or bitcode to an object file.
std::string assemble(const std::string& code, const ir::Target& target);

int llvm_version();

}  // namespace tenloom::codegen
