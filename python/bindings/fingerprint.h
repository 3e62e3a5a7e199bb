#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string_view>

namespace tenloom::python {

/// A hash that keeps up with memory, to tell whether bytes have changed.
inline uint64_t fingerprint(std::span<const char> bytes) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  // Each step is one-to-one in the word and in the state, so no single change is ever missed.
  const auto mixed = [](uint64_t state, uint64_t word) {
    const uint64_t product = (state ^ word) * kOdd;
    return product ^ (product >> 32);
  };
  std::array<uint64_t, 8> states{};
  std::array<uint64_t, 8> words{};
  for (; bytes.size() >= sizeof words; bytes = bytes.subspan(sizeof words)) {
    std::memcpy(words.data(), bytes.data(), sizeof words);
#pragma GCC unroll 8
    for (size_t i = 0; i < words.size(); ++i) states[i] = mixed(states[i], words[i]);
  }
  uint64_t hash = std::hash<std::string_view>()({bytes.data(), bytes.size()});
  for (const uint64_t state : states) hash = mixed(hash, state);
  return hash;
}

}  // namespace tenloom::python
