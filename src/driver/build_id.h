// Identifies the build of the compiler, so that cached and pickled code is not reused by another.
#pragma once

#include <string>

namespace tenloom::driver {

/// A string that differs between any two builds of the compiler.
const std::string& compiler_build();

}  // namespace tenloom::driver
