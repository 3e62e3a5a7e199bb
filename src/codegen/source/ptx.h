// Prints the device operations that CUDA offers only as inline PTX assembly.
#pragma once

#include <string>
#include <vector>

#include "ir/device_calls.h"

namespace tenloom::codegen {

/// The `asm` statement for a call of `op`. `args` has the text of the arguments after its name.
std::string inline_ptx(ir::DeviceOp op, const ir::Call& call, const std::vector<std::string>& args);

}  // namespace tenloom::codegen
