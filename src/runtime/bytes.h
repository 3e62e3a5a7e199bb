// Little-endian records with no padding.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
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

/// Never reads past the end, and never believes a count that the remaining bytes cannot hold.
class ByteReader {
 public:
  /// `subject` names the data in errors.
  ByteReader(std::string_view bytes, std::string subject)
      : bytes_(bytes), subject_(std::move(subject)) {}

  std::string_view read_bytes(uint64_t size) {
    if (size > remaining()) {
      refuse("it is truncated: ", size, " bytes are needed at offset ", offset_, ", and ",
             remaining(), " remain");
    }
    offset_ += size;
    return bytes_.substr(offset_ - size, size);
  }
  template <class Plain>
  Plain read() {
    Plain value;
    std::memcpy(&value, read_bytes(sizeof value).data(), sizeof value);
    return value;
  }
  std::string read_text() { return std::string(read_bytes(read<uint64_t>())); }
  /// The number of items that follow, each of at least `item_bytes`.
  size_t read_count(size_t item_bytes) {
    const auto count = read<uint64_t>();
    if (count > remaining() / item_bytes) {
      refuse("it is truncated: ", count, " items cannot fit in the last ", remaining(), " bytes");
    }
    return count;
  }
  size_t remaining() const { return bytes_.size() - offset_; }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorKind::kValue, "cannot read ", subject_, ": ", parts...);
  }

 private:
  std::string_view bytes_;
  std::string subject_;
  size_t offset_ = 0;
};

}  // namespace tenloom
