#pragma once

#include "ir/target.h"
#include "runtime/file.h"
#include "tenloom/compiler.h"

namespace tenloom::driver {

/// Has a C compiler make `library`, which is to become `path`, of these objects.
void link(const std::vector<std::string>& objects, const ir::Target& target,
          const ExportOptions& options, const std::string& path, const AtomicFile& library);

}  // namespace tenloom::driver
