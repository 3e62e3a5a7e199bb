// Emits a library: its kernels, and the table through which the runtime finds them.
#pragma once

#include <vector>

#include "codegen/llvm/codegen.h"
#include "codegen/llvm/unit.h"

namespace tenloom::codegen {

/// Adds the kernels' code to `unit`, and the LibraryTable that leads to it.
void emit_library(const Unit& unit, const std::vector<LoweredKernel>& kernels,
                  const ir::Target& target, const Exports& exports);

}  // namespace tenloom::codegen
