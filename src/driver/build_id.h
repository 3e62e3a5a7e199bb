#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenloom::driver {

/// FNV-1a.
inline uint64_t checksum(std::string_view bytes, uint64_t hash = 0xcbf29ce484222325) {
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

/// Differs between any two builds of the compiler.
const std::string& compiler_build();

}  // namespace tenloom::driver
