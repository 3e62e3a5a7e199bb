// A stable 64-bit hash.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tenloom::ir {

/// xxHash's XXH64, which is the same in every process and every build.
uint64_t hash_of(std::string_view bytes);

/// Combines several hashes into one. Their order matters.
inline uint64_t hash_of(std::span<const uint64_t> words) {
  return hash_of({reinterpret_cast<const char*>(words.data()), words.size_bytes()});
}

}  // namespace tenloom::ir
