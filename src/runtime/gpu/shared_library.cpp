#include "runtime/gpu/shared_library.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

namespace fs = std::filesystem;

/// The folders of NVIDIA's wheels. In a Python environment this library is in `tenloom/lib`, beside
/// `nvidia/*/lib`.
std::vector<fs::path> wheel_folders() {
  Dl_info own{};
  std::vector<fs::path> folders;
  if (dladdr(reinterpret_cast<const void*>(&wheel_folders), &own) == 0) return folders;
  std::error_code ignored;
  const fs::path packages =
      fs::weakly_canonical(own.dli_fname, ignored).parent_path() / "../../nvidia";
  for (const auto& package : fs::directory_iterator(packages, ignored))
    folders.push_back(fs::weakly_canonical(package.path() / "lib", ignored));
  std::ranges::sort(folders);
  return folders;
}

std::vector<fs::path> folders() {
  std::vector<fs::path> all = wheel_folders();
  all.emplace_back();  // With no folder, `dlopen` uses the system's search path.
  for (const char* toolkit : {std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH")}) {
    if (toolkit && *toolkit == '/') all.push_back(fs::path(toolkit) / "lib64");
  }
  all.emplace_back("/usr/local/cuda/lib64");
  if (const char* rocm = std::getenv("ROCM_PATH"); rocm && *rocm == '/')
    all.push_back(fs::path(rocm) / "lib");
  all.emplace_back("/opt/rocm/lib");
  return all;
}

}  // namespace

SharedLibrary::SharedLibrary(const char* variable, std::initializer_list<const char*> names) {
  const auto opens = [this](const std::string& file, int flags) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
    file_ = file;
    return handle_ != nullptr;
  };
  if (const char* chosen = std::getenv(variable); chosen && *chosen != '\0') {
    if (opens(chosen, 0)) return;
    fail(ErrorKind::kFileNotFound, "cannot load what ", variable, " names: ", dlerror());
  }
  if (std::ranges::any_of(names, [&](const char* name) { return opens(name, RTLD_NOLOAD); }))
    return;
  for (const fs::path& folder : folders()) {
    if (std::ranges::any_of(names, [&](const char* name) { return opens(folder / name, 0); }))
      return;
  }
  fail(ErrorKind::kFileNotFound, *names.begin(), " was not found: install it, or set ", variable,
       " to its file");
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (!address) fail(ErrorKind::kFileNotFound, file_, " has no function ", name);
  return address;
}

}  // namespace tenloom::gpu
