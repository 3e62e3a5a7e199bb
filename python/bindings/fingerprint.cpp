#include "fingerprint.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <string_view>

#include "runtime/thread_pool.h"

namespace tenloom::python {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 18;

/// With the product's high half: the low one alone turns a change of sign into a fixed pattern,
/// which other changes of sign cancel.
uint64_t mixed(uint64_t state, uint64_t word) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const __uint128_t product = static_cast<__uint128_t>(state ^ word) * kOdd;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

uint64_t hash_of(std::span<const char> bytes) {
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

struct Piece {
  size_t block;
  std::span<const char> bytes;
  uint64_t hash = 0;
};

}  // namespace

std::vector<uint64_t> fingerprints(std::span<const std::span<const char>> blocks) {
  std::vector<Piece> pieces;
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (size_t start = 0; start < blocks[i].size(); start += kPieceBytes)
      pieces.push_back(
          {i, blocks[i].subspan(start, std::min(kPieceBytes, blocks[i].size() - start))});
  }
  const auto task = [](void* all, int64_t begin, int64_t end) {
    for (Piece& piece : std::span(static_cast<Piece*>(all) + begin, end - begin))
      piece.hash = hash_of(piece.bytes);
    return 0;
  };
  parallel_for(task, pieces.data(), std::ssize(pieces), kPieceBytes / sizeof(uint64_t));
  std::vector<uint64_t> hashes(blocks.size());
  for (const Piece& piece : pieces) hashes[piece.block] = mixed(hashes[piece.block], piece.hash);
  return hashes;
}

}  // namespace tenloom::python
