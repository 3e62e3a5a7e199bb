// The operations of threads that CUDA has only as assembly.
#pragma once

#include <string>
#include <vector>

#include "ir/device_calls.h"

namespace tenloom::codegen {

/// The statement for a call of `op`, whose arguments after its name are spelled `args`.
std::string inline_ptx(ir::DeviceOp op, const ir::Call& call, const std::vector<std::string>& args);

}  // namespace tenloom::codegen
