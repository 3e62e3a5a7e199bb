// Loads an exported shared library, as a module of kernels or as a model.
#include <dlfcn.h>
#include <elf.h>

#include <atomic>
#include <cstring>
#include <filesystem>

#include "runtime/file.h"
#include "runtime/model.h"
#include "runtime/text.h"

namespace tenloom {
namespace {

/// Checks the ELF header before `dlopen`, which gives a misleading error for a library of another
/// architecture, and crashes on a truncated one.
void check_shared_object(const std::string& path) {
  ByteReader in = read_file(path);
  const uint64_t size = in.remaining();
  const auto header = in.read<Elf64_Ehdr>();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN) {
    in.refuse("it is not a shared library");
  }
  if (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64)
    in.refuse("it is for another architecture");
  require_runnable(header.e_machine == EM_X86_64 ? "x86_64" : "aarch64", {});
  // The section table comes last in the file, so any truncation cuts into it.
  const uint64_t sections = uint64_t{header.e_shnum} * header.e_shentsize;
  if (header.e_shoff > size || sections > size - header.e_shoff) in.refuse("it is truncated");
}

/// A spelling of the path that this process has not used before. For a name that it knows, `dlopen`
/// returns the library that is already loaded, even if the file has been replaced.
std::string fresh_spelling(const std::string& path) {
  static std::atomic<uint64_t> loads{0};
  const std::filesystem::path absolute = std::filesystem::absolute(path);
  std::string folder = absolute.parent_path().string() + '/';
  // The count of loads is written in binary, with "./" for a one and ".//" for a zero.
  for (uint64_t bits = ++loads; bits > 0; bits /= 2) folder += bits % 2 == 1 ? "./" : ".//";
  return folder + absolute.filename().string();
}

ModelPlan plan_from(void* getter) {
  const char* record = reinterpret_cast<const char* (*)()>(getter)();
  uint64_t length = 0;
  std::memcpy(&length, record, sizeof length);
  return ModelPlan::decode({record + sizeof length, length});
}

}  // namespace

Ref<Module> load_module(const std::string& path) {
  check_shared_object(path);
  void* handle = dlopen(fresh_spelling(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) fail(ErrorKind::kOS, "cannot load '", path, "': ", dlerror());
  const std::shared_ptr<void> owner(handle, dlclose);
  const auto getter = reinterpret_cast<TableGetter>(dlsym(handle, kLibrarySymbol));
  if (!getter) fail(ErrorKind::kValue, "cannot load '", path, "': Tenloom did not export it");
  try {
    void* plan_getter = dlsym(handle, kPlanSymbol);
    if (!plan_getter) return make_ref<Library>(*getter(), owner);
    const auto find = [&](const std::string& name) { return dlsym(handle, name.c_str()); };
    return module_of(load_model(plan_from(plan_getter), find, owner));
  } catch (const Error& error) {
    fail(error.kind(), "cannot load '", path, "': ", error.what());
  }
}

}  // namespace tenloom
