// The on-disk cache of object code, keyed by everything that affects code generation.
//
// TENLOOM_CACHE names the folder, or is "off". TENLOOM_CACHE_BYTES bounds its size.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "driver/pipeline.h"
#include "ir/function_ref.h"

namespace tenloom::driver {

/// The cache's folder. There is none if the cache is off, or if the folder is not private to this
/// user, since the code in it will be run.
std::optional<std::filesystem::path> cache_folder();

/// The program's object, from the cache if an intact entry is there. A failure of the cache only
/// costs time, and is never an error.
std::string cached_object(const Program& program);

/// Caches another product of the program, which `make` computes. `kind` is part of the key.
std::string cached(const std::string& kind, const Program& program,
                   ir::FunctionRef<std::string()> make);

/// Records that `tuned` replaces the program's only function in later compilations.
void remember_tuning(const Program& program, const ir::PrimFuncRef& tuned);
/// The program with each function replaced by its recorded tuned version, if it has one.
Program with_remembered_tuning(Program program);

}  // namespace tenloom::driver
