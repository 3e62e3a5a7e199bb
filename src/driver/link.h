// Links objects into a shared library with the system's C compiler.
#pragma once

#include "ir/target.h"
#include "runtime/file.h"
#include "tenloom/compiler.h"

namespace tenloom::driver {

/// Links the objects into the temporary file of `library`, whose destination is `path`. The caller
/// commits it.
void link(const std::vector<std::string>& objects, const ir::Target& target,
          const ExportOptions& options, const std::string& path, const AtomicFile& library);

}  // namespace tenloom::driver
