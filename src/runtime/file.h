// Reads files and replaces them atomically, with errors that name the path and the cause.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "runtime/bytes.h"

namespace tenloom {

/// Throws an OSError for `errno`. `doing` is the verb for the message, such as "read".
[[noreturn]] void fail_on_file(std::string_view doing, const std::string& path);

/// A reader that streams a regular file, without holding all of it in memory.
ByteReader read_file(const std::string& path);

/// The first `count` bytes of the file, or all of it if it is shorter.
std::string read_start(const std::string& path, size_t count = std::string::npos);

/// Writes to a temporary file, which `commit` renames over the destination. Without a commit, the
/// temporary file is removed and the destination is unchanged.
class AtomicFile {
 public:
  /// `mode` applies only if the file does not exist yet. A symbolic link is followed.
  explicit AtomicFile(const std::string& path, unsigned mode = 0666);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// The path of the temporary file, for another program, such as a linker, to write to.
  const std::string& temporary_path() const { return temporary_; }
  void write(std::string_view bytes);
  /// With `durable`, the contents are flushed to disk first, so that not even a power cut leaves a
  /// partial file.
  void commit(bool durable = true);
  /// Flushes all the files before it renames any, so a full disk leaves all the old files intact.
  static void commit_in_order(std::initializer_list<AtomicFile*> files);

 private:
  void sync() const;

  std::string path_;
  std::string temporary_;
  int descriptor_ = -1;
  unsigned mode_ = 0600;
};

}  // namespace tenloom
