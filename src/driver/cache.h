// Object code on disk, by all that decides it.
//
// TENLOOM_CACHE names the folder, or is "off". TENLOOM_CACHE_BYTES bounds its size.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "driver/pipeline.h"
#include "ir/function_ref.h"

namespace tenloom::driver {

/// Where entries are kept, if anywhere.
std::optional<std::filesystem::path> cache_folder();

/// The program's object, from the cache if it is there and whole. Trouble with the cache costs
/// time, and is never an error.
std::string cached_object(const Program& program);

/// Likewise for something else that `make` makes of it, which `kind` names.
std::string cached(const std::string& kind, const Program& program,
                   ir::FunctionRef<std::string()> make);

/// From now on `tuned` takes the place of the program's one function.
void remember_tuning(const Program& program, const ir::PrimFuncRef& tuned);
Program with_remembered_tuning(Program program);

}  // namespace tenloom::driver
