// Files, with errors that name the path and the cause.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "runtime/bytes.h"

namespace tenloom {

/// Throws an OSError from `errno`. `doing` is such as "read".
[[noreturn]] void fail_on_file(std::string_view doing, const std::string& path);

/// Reads a regular file as it is asked for, with no copy of the whole.
ByteReader read_file(const std::string& path);

/// Its first bytes, or all if it has fewer.
std::string read_start(const std::string& path, size_t count = std::string::npos);

/// A new file that takes the place of another in one step, or not at all.
class AtomicFile {
 public:
  /// `mode` is for a file that did not exist. A symbolic link is followed.
  explicit AtomicFile(const std::string& path, unsigned mode = 0666);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Where the contents go until then, for a program that writes them itself.
  const std::string& temporary_path() const { return temporary_; }
  void write(std::string_view bytes);
  /// If `durable`, not even a power cut leaves a part of the file.
  void commit(bool durable = true);
  /// None is replaced until all are on the disk, so a full one leaves all the old files.
  static void commit_in_order(std::initializer_list<AtomicFile*> files);

 private:
  void sync() const;

  std::string path_;
  std::string temporary_;
  int descriptor_ = -1;
  unsigned mode_ = 0600;
};

}  // namespace tenloom
