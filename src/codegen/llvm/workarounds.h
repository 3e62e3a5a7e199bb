#pragma once

#include "codegen/llvm/unit.h"
#include "ir/target.h"

namespace tenloom::codegen {

/// Keeps LLVM's back end from two things that it does badly. This comes after optimisation, which
/// would undo it.
void work_around_back_end(const Unit& unit, const ir::Target& target);

}  // namespace tenloom::codegen
