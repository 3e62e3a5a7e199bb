#include "driver/fingerprint.h"

#include <array>
#include <string_view>

#include "ir/hash.h"
#include "runtime/thread_pool.h"

namespace tenloom::driver {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 16;

struct Piece {
  size_t block;
  std::string_view bytes;
  uint64_t hash = 0;
};

}  // namespace

std::vector<uint64_t> fingerprints(std::span<const std::span<const char>> blocks) {
  std::vector<Piece> pieces;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const std::string_view bytes(blocks[i].data(), blocks[i].size());
    for (size_t start = 0; start < bytes.size(); start += kPieceBytes)
      pieces.push_back({i, bytes.substr(start, kPieceBytes)});
  }
  const auto task = [](void* all, int64_t begin, int64_t end) {
    for (Piece& piece : std::span(static_cast<Piece*>(all) + begin, end - begin))
      piece.hash = ir::hash_of(piece.bytes);
    return 0;
  };
  parallel_for(task, pieces.data(), std::ssize(pieces), kPieceBytes / sizeof(uint64_t));
  std::vector<uint64_t> hashes(blocks.size());
  for (const Piece& piece : pieces)
    hashes[piece.block] = ir::hash_of(std::array{hashes[piece.block], piece.hash});
  return hashes;
}

}  // namespace tenloom::driver
