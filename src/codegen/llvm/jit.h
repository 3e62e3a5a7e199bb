#pragma once

#include <string_view>

#include "runtime/library.h"

namespace tenloom::codegen {

/// Links an object that `generate` made into this process. Its memory is freed with the last of
/// its kernels.
Ref<Library> load_object(std::string_view object);

}  // namespace tenloom::codegen
