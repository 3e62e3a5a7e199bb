// Lowered functions to machine code, through LLVM's C API.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "ir/nodes.h"
#include "ir/target.h"
#include "runtime/library.h"

namespace tenloom::codegen {

/// Both functions are lowered, and take the slots of the signature as their parameters.
struct LoweredKernel {
  Signature signature;
  ir::PrimFuncRef derive;
  ir::PrimFuncRef run;
};

enum class Format : uint8_t { kObject, kAssembly, kLlvmIr, kBitcode };

/// What an object exports.
struct Exports {
  std::string table = kLibrarySymbol;
  std::string model_plan = {};  // Unless empty, under kPlanSymbol.
  gpu::DeviceCode device_code = {};
};

/// A position-independent library of these kernels, which exports only the way to its LibraryTable.
/// `imports` are texts of LLVM IR, whose functions the kernels may call.
std::string generate(const std::vector<LoweredKernel>& kernels,
                     const std::set<std::string>& imports, const ir::Target& target, Format format,
                     const Exports& exports = {});

/// The object of a library that `generate` gave as LLVM IR or bitcode.
std::string assemble(const std::string& code, const ir::Target& target);

int llvm_version();

}  // namespace tenloom::codegen
