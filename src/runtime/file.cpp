#include "runtime/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>

#include "runtime/text.h"

namespace tenloom {
namespace {

struct Descriptor {
  int number;

  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

void check_path(const std::string& path) {
  if (path.find('\0') != std::string::npos)
    fail(ErrorKind::kValue, "a path cannot hold a null character");
}

}  // namespace

void fail_on_file(std::string_view doing, const std::string& path) {
  const int cause = errno;
  fail(cause == ENOENT ? ErrorKind::kFileNotFound : ErrorKind::kOS, "cannot ", doing, " '", path,
       "': ", std::generic_category().message(cause));
}

ByteReader read_file(const std::string& path) {
  check_path(path);
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const auto file =
      std::make_shared<Descriptor>(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file->number < 0 || fstat(file->number, &status) != 0) fail_on_file("read", path);
  if (!S_ISREG(status.st_mode))
    fail(ErrorKind::kOS, "cannot read '", path, "': it is not a regular file");
  const auto fill = [file, path](char* memory, size_t count) {
    while (count > 0) {
      const ssize_t got = read(file->number, memory, count);
      if (got == 0) fail(ErrorKind::kOS, "cannot read '", path, "': it shrank as it was read");
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) fail_on_file("read", path);
      memory += got;
      count -= got;
    }
  };
  return {fill, static_cast<size_t>(status.st_size), concat("'", path, "'")};
}

std::string read_start(const std::string& path, size_t count) {
  ByteReader in = read_file(path);
  std::string bytes(std::min(count, in.remaining()), '\0');
  in.read_into(bytes.data(), bytes.size());
  return bytes;
}

AtomicFile::AtomicFile(const std::string& path, unsigned mode) : path_(path) {
  check_path(path);
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    fail(ErrorKind::kOS, "cannot write '", path, "': it is not a regular file");
  if (!exists && errno != ENOENT) fail_on_file("write", path);
  // Links are resolved one at a time, since the last may point to a file that does not exist yet.
  while (std::filesystem::is_symlink(path_)) {
    path_ = std::filesystem::path(path_).parent_path() / std::filesystem::read_symlink(path_);
  }
  std::random_device random;
  const std::string name =
      std::filesystem::path(path_).replace_filename(concat(".tenloom-", random(), random()));
  descriptor_ = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) fail_on_file("write", path);
  temporary_ = name;
  if (exists) fchmod(descriptor_, old.st_mode & 0777);
  if (fstat(descriptor_, &old) == 0) mode_ = old.st_mode & 0777;
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::write(descriptor_, bytes.data(), bytes.size());
    if (put < 0 && errno != EINTR) fail_on_file("write", path_);
    if (put > 0) bytes.remove_prefix(put);
  }
}

void AtomicFile::sync() const {
  // The file is opened again, since another program may have replaced it.
  const Descriptor written(open(temporary_.c_str(), O_RDONLY | O_CLOEXEC));
  fchmod(written.number, mode_);
  if (fsync(written.number) != 0) fail_on_file("write", path_);
}

void AtomicFile::commit_in_order(std::initializer_list<AtomicFile*> files) {
  for (const AtomicFile* file : files) file->sync();
  for (AtomicFile* file : files) file->commit(/*durable=*/false);
}

void AtomicFile::commit(bool durable) {
  if (durable) sync();
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_on_file("write", path_);
  temporary_.clear();
}

}  // namespace tenloom
