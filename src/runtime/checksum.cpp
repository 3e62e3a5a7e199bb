#include "runtime/checksum.h"

#include <cstring>

namespace tenloom {

uint64_t fletcher64(std::initializer_list<std::string_view> parts) {
  constexpr uint64_t kModulus = 0xFFFFFFFF;
  constexpr size_t kBlockBytes = 1 << 18;  // Neither sum can overflow within one block.
  uint64_t sum = 1;
  uint64_t sum_of_sums = 0;
  const auto add_word = [&](const char* bytes, size_t count) {
    uint32_t word = 0;
    std::memcpy(&word, bytes, count);
    sum += word;
    sum_of_sums += sum;
  };
  for (const std::string_view part : parts) {
    for (size_t start = 0; start < part.size(); start += kBlockBytes) {
      std::string_view rest = part.substr(start, kBlockBytes);
      for (; rest.size() >= 4; rest.remove_prefix(4)) add_word(rest.data(), 4);
      if (!rest.empty()) add_word(rest.data(), rest.size());
      sum %= kModulus;
      sum_of_sums %= kModulus;
    }
  }
  return sum_of_sums << 32 | sum;
}

}  // namespace tenloom
