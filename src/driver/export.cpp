// Writing a compiled module as a shared library or an object, with a C header.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "driver/c_header.h"
#include "driver/compiled_module.h"
#include "ir/traverse.h"
#include "runtime/file.h"
#include "runtime/library.h"
#include "runtime/text.h"
#include "tenloom/compiler.h"

namespace tenloom {
namespace {

namespace fs = std::filesystem;

/// With no shell, so that every word stays a word. What the program says goes to `log`.
void run(std::vector<std::string> command, const std::string& output, const std::string& log) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(ErrorKind::kOS, "export_library: cannot run '", command[0],
         "' to link: install it, name another ",
         "C compiler with the option cc, or export a .o file");
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  // A process that ignores SIGCHLD is told no status.
  std::error_code missing;
  if (status == 0 && fs::file_size(output, missing) > 0 && !missing) return;
  ByteReader said = read_file(log);
  std::string text(said.remaining(), '\0');
  said.read_into(text.data(), text.size());
  fail(ErrorKind::kRuntime, "export_library: '", command[0], "' failed to link:\n", text);
}

void link(const driver::CompiledModule& module, const fs::path& path, const std::string& alias,
          const ExportOptions& options, const AtomicFile& library) {
  const ir::Target& target = module.program().target;
  std::string compiler = options.cc;
  if (compiler.empty()) compiler = target.is_host() ? "cc" : target.architecture + "-linux-gnu-gcc";
  // Neither is committed, and so both are removed.
  AtomicFile object(path);
  const AtomicFile log(path);
  object.write(module.object());
  std::vector<std::string> command{compiler,
                                   "-shared",
                                   "-o",
                                   library.temporary_path(),
                                   object.temporary_path(),
                                   concat("-Wl,--defsym=", alias, '=', kLibrarySymbol)};
  command.insert(command.end(), options.link_arguments.begin(), options.link_arguments.end());
  command.insert(command.end(), {"-Wl,--no-as-needed", "-lm"});
  run(std::move(command), library.temporary_path(), log.temporary_path());
}

}  // namespace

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
  // An alias tells apart several libraries that one program links. Only a linker can make it.
  const std::string getter = is_object ? kLibrarySymbol : concat(prefix, '_', kLibrarySymbol);

  const fs::path header_path = fs::path(file).replace_extension(".h");
  if (fs::exists(header_path)) {
    ByteReader old = read_file(header_path);
    std::string start(std::min(old.remaining(), driver::kHeaderMark.size()), '\0');
    old.read_into(start.data(), start.size());
    if (start != driver::kHeaderMark) {
      fail(ErrorKind::kOS, "export_library: '", header_path.string(),
           "' is in the way, and Tenloom did not write it");
    }
  }
  AtomicFile library(file);
  AtomicFile header(header_path);
  header.write(driver::c_header(prefix, getter, driver::signatures(compiled.program())));
  if (is_object) {
    library.write(compiled.object());
  } else {
    link(compiled, file, getter, options, library);
  }
  library.commit();
  header.commit();
}

}  // namespace tenloom
