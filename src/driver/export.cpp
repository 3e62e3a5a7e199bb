// Exports a compiled module as a shared library or an object, with a C header.
#include <filesystem>

#include "driver/c_header.h"
#include "driver/compiled_module.h"
#include "driver/link.h"
#include "ir/traverse.h"
#include "runtime/file.h"
#include "runtime/library.h"
#include "runtime/text.h"
#include "tenloom/compiler.h"

namespace tenloom {

namespace fs = std::filesystem;

void export_library(const Module& module, const std::string& path, const ExportOptions& options) {
  const auto& compiled = driver::CompiledModule::of(module, "exported");
  const fs::path file = fs::absolute(path);
  const bool is_object = file.extension() == ".o";
  if (!is_object && file.extension() != ".so") {
    fail(ErrorKind::kValue, "export_library: expected a path that ends in .so or .o, got '", path,
         "'");
  }
  if (is_object && !options.link_arguments.empty()) {
    fail(ErrorKind::kValue,
         "export_library: a .o file is not linked, so it takes no addons or options");
  }
  const std::string prefix = driver::c_prefix(file.stem().string());
  // A prefixed alias of the table's getter lets one program link several libraries. Only the linker
  // can define it, so an object has none.
  const std::string getter = is_object ? kLibrarySymbol : concat(prefix, '_', kLibrarySymbol);

  const fs::path header_path = fs::path(file).replace_extension(".h");
  if (fs::exists(header_path) &&
      read_start(header_path, driver::kHeaderMark.size()) != driver::kHeaderMark) {
    fail(ErrorKind::kOS, "export_library: '", header_path.string(),
         "' is in the way, and Tenloom did not write it");
  }
  AtomicFile library(file);
  AtomicFile header(header_path);
  header.write(driver::c_header(prefix, getter, driver::signatures(compiled.program())));
  if (is_object) {
    library.write(compiled.object());
  } else {
    ExportOptions aliased = options;
    aliased.link_arguments.push_back(concat("-Wl,--defsym=", getter, '=', kLibrarySymbol));
    driver::link({compiled.object()}, compiled.program().target, aliased, file, library);
  }
  AtomicFile::commit_in_order({&library, &header});
}

}  // namespace tenloom
