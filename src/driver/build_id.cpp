#include "driver/build_id.h"

#include <link.h>

#include <algorithm>
#include <span>

#include "ir/hash.h"

namespace tenloom::driver {
namespace {

/// A callback of `dl_iterate_phdr`. For the library that contains this function, it appends the ELF
/// notes, which hold the linker's build ID, to the string `found`.
int find_build_note(dl_phdr_info* library, size_t /*size*/, void* found) {
  const auto here = reinterpret_cast<uintptr_t>(&find_build_note) - library->dlpi_addr;
  const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
  const auto holds_here = [&](const auto& s) {
    return s.p_type == PT_LOAD && here - s.p_vaddr < s.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_here)) return 0;
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const auto* notes = reinterpret_cast<const char*>(library->dlpi_addr + segment.p_vaddr);
    static_cast<std::string*>(found)->append(notes, segment.p_memsz);
  }
  return 1;
}

}  // namespace

const std::string& compiler_build() {
  static const std::string build = [] {
    std::string notes;
    dl_iterate_phdr(find_build_note, &notes);
    return std::to_string(ir::hash_of(notes));
  }();
  return build;
}

}  // namespace tenloom::driver
