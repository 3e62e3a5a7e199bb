// Writes and reads binary records, which are little-endian and have no padding.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "runtime/text.h"

namespace tenloom {

static_assert(std::endian::native == std::endian::little);

class ByteWriter {
 public:
  template <class Plain>
  void write(const Plain& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void write_text(std::string_view text) {
    write<uint64_t>(text.size());
    bytes_ += text;
  }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

/// Reads untrusted data. It never reads past the end, and rejects a count of items that the
/// remaining bytes cannot hold.
class ByteReader {
 public:
  /// `fill` copies the next bytes of the data, which has `size` bytes in all. `subject` names the
  /// data in errors.
  ByteReader(std::function<void(char*, size_t)> fill, size_t size, std::string subject)
      : fill_(std::move(fill)), size_(size), subject_(std::move(subject)) {}
  ByteReader(std::string_view bytes, std::string subject)
      : ByteReader(
            [bytes](char* to, size_t count) mutable { bytes.remove_prefix(bytes.copy(to, count)); },
            bytes.size(), std::move(subject)) {}

  void require(uint64_t count) const {
    if (count > remaining()) {
      refuse("it is truncated: ", count, " bytes are needed at offset ", offset_, ", and ",
             remaining(), " remain");
    }
  }
  void read_into(void* memory, uint64_t count) {
    require(count);
    fill_(static_cast<char*>(memory), count);
    offset_ += count;
  }
  template <class Plain>
  Plain read() {
    Plain value;
    read_into(&value, sizeof value);
    return value;
  }
  std::string read_text() {
    std::string text(read_count(1), '\0');
    read_into(text.data(), text.size());
    return text;
  }
  /// Reads the number of items that follow, each of which takes at least `item_bytes`.
  size_t read_count(size_t item_bytes) {
    const auto count = read<uint64_t>();
    if (count > remaining() / item_bytes) {
      refuse("it is truncated: ", count, " items cannot fit in the last ", remaining(), " bytes");
    }
    return count;
  }
  size_t remaining() const { return size_ - offset_; }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorKind::kValue, "cannot read ", subject_, ": ", parts...);
  }

 private:
  std::function<void(char*, size_t)> fill_;
  size_t size_;
  std::string subject_;
  size_t offset_ = 0;
};

}  // namespace tenloom
