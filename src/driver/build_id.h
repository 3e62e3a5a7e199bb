#pragma once

#include <string>

namespace tenloom::driver {

/// Differs between any two builds of the compiler.
const std::string& compiler_build();

}  // namespace tenloom::driver
