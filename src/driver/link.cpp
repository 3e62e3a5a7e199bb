#include "driver/link.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <list>

namespace tenloom::driver {
namespace {

namespace fs = std::filesystem;

/// Runs the command without a shell, so that no argument needs quoting. Its stderr goes to `log`.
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
  // If this process ignores SIGCHLD, `waitpid` reports no status, so the output is checked too.
  std::error_code missing;
  if (status == 0 && fs::file_size(output, missing) > 0 && !missing) return;
  fail(ErrorKind::kRuntime, "export_library: '", command[0], "' failed to link:\n",
       read_start(log));
}

}  // namespace

void link(const std::vector<std::string>& objects, const ir::Target& target,
          const ExportOptions& options, const std::string& path, const AtomicFile& library) {
  std::string compiler = options.cc;
  if (compiler.empty()) compiler = target.is_host() ? "cc" : target.architecture + "-linux-gnu-gcc";
  std::vector<std::string> command{compiler, "-shared", "-o", library.temporary_path()};
  // These serve as temporary files: they are never committed, so their destructors remove them.
  const AtomicFile log(path);
  std::list<AtomicFile> files;
  for (const std::string& object : objects) {
    files.emplace_back(path).write(object);
    command.push_back(files.back().temporary_path());
  }
  command.insert(command.end(), options.link_arguments.begin(), options.link_arguments.end());
  command.insert(command.end(), {"-Wl,--no-as-needed", "-lm"});
  run(std::move(command), library.temporary_path(), log.temporary_path());
}

}  // namespace tenloom::driver
