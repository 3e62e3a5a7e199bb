#include "driver/fingerprint.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "driver/write_watch.h"
#include "ir/hash.h"
#include "runtime/thread_pool.h"

namespace tenloom::driver {
namespace {

using Bytes = std::span<const char>;

constexpr size_t kPieceBytes = size_t{1} << 16;

struct Piece {
  size_t block;
  std::string_view bytes;
  uint64_t hash = 0;
};

/// Hashes the blocks in pieces on all threads, so that it runs at memory bandwidth.
std::vector<uint64_t> hashes_of(std::span<const Bytes> blocks) {
  std::vector<Piece> pieces;
  size_t total = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const std::string_view bytes(blocks[i].data(), blocks[i].size());
    total += bytes.size();
    for (size_t start = 0; start < bytes.size(); start += kPieceBytes)
      pieces.push_back({i, bytes.substr(start, kPieceBytes)});
  }
  const auto task = [](void* all, int64_t begin, int64_t end) {
    for (Piece& piece : std::span(static_cast<Piece*>(all) + begin, end - begin))
      piece.hash = ir::hash_of(piece.bytes);
    return 0;
  };
  const size_t cycles_each = total / sizeof(uint64_t) / std::max<size_t>(pieces.size(), 1);
  parallel_for(task, pieces.data(), std::ssize(pieces), static_cast<int64_t>(cycles_each));
  std::vector<uint64_t> hashes(blocks.size());
  for (const Piece& piece : pieces)
    hashes[piece.block] = ir::hash_of(std::array{hashes[piece.block], piece.hash});
  return hashes;
}

/// Hashes the partial pages at both ends of the block, which a watch does not cover.
uint64_t hash_of_ends(Bytes block) {
  const auto [begin, end] = WriteWatch::within(block);
  const std::string_view bytes(block.data(), block.size());
  const auto first = std::bit_cast<uintptr_t>(block.data());
  return ir::hash_of(std::array{ir::hash_of(bytes.substr(0, begin - first)),
                                ir::hash_of(bytes.substr(end - first))});
}

/// Remembers the large blocks that have been hashed. No two of them overlap, since restarting the
/// watch on one would hide an earlier write from the other.
class KnownBlocks {
 public:
  std::vector<uint64_t> fingerprints(std::span<const Bytes> blocks) {
    const std::scoped_lock locked(lock_);
    if (entries_.size() >= kMaxEntries) {
      entries_.clear();
      watch_.reset();
    }
    std::vector<uint64_t> hashes(blocks.size());
    std::vector<Bytes> unknown(blocks.size());
    std::vector<Bytes> steady;
    for (size_t i = 0; i < blocks.size(); ++i) {
      Entry* entry = blocks[i].size() >= kMinWatchedBytes ? &entry_for(blocks[i]) : nullptr;
      if (entry && is_unchanged(*entry, blocks[i])) {
        hashes[i] = entry->hash;
        continue;
      }
      unknown[i] = blocks[i];
      if (entry && entry->is_steady && !entry->is_refused) steady.push_back(blocks[i]);
    }
    // The watch starts before the hashing, so that no write can fall between the two unnoticed.
    watch(steady);
    const std::vector<uint64_t> fresh = hashes_of(unknown);
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (unknown[i].empty()) continue;
      hashes[i] = fresh[i];
      record_hash(blocks[i], fresh[i]);
    }
    return hashes;
  }

 private:
  static constexpr size_t kMinWatchedBytes = 2 * kPieceBytes;
  // Each watch splits a memory mapping in three, and a process may have about 65,000 mappings.
  static constexpr size_t kMaxEntries = 4096;

  struct Entry {
    size_t size = 0;
    uint64_t hash = 0;
    uint64_t ends_hash = 0;
    /// Whether the last two hashes agreed. Under a watch the first write to each page is slow, so
    /// memory that keeps changing gets none.
    bool is_steady = false;
    bool is_watched = false;
    bool is_refused = false;  // Whether an attempt to watch it failed.
  };

  Entry* find(Bytes block) {
    const auto found = entries_.find(block.data());
    return found != entries_.end() && found->second.size == block.size() ? &found->second : nullptr;
  }

  /// The block's entry. A new entry evicts those that overlap it.
  Entry& entry_for(Bytes block) {
    if (Entry* known = find(block)) return *known;
    auto first = entries_.lower_bound(block.data());
    if (first != entries_.begin() &&
        std::prev(first)->first + std::prev(first)->second.size > block.data())
      --first;
    entries_.erase(first, entries_.lower_bound(block.data() + block.size()));
    return entries_[block.data()] = {block.size()};
  }

  bool is_unchanged(Entry& entry, Bytes block) const {
    if (!entry.is_watched) return false;
    if (watch_ && watch_->are_untouched(WriteWatch::within(block)) &&
        hash_of_ends(block) == entry.ends_hash)
      return true;
    entry = {block.size(), entry.hash};
    return false;
  }

  void watch(std::vector<Bytes> blocks) {
    std::erase_if(blocks, [this](Bytes block) { return !find(block); });
    if (blocks.empty()) return;
    if (!watch_) watch_.emplace();
    std::vector<WriteWatch::Pages> ranges(blocks.size());
    std::ranges::transform(blocks, ranges.begin(), WriteWatch::within);
    const std::vector<bool> is_watched = watch_->watch(ranges);
    for (size_t i = 0; i < blocks.size(); ++i) {
      Entry& entry = *find(blocks[i]);
      entry.is_watched = is_watched[i];
      entry.is_refused = !is_watched[i];
      entry.ends_hash = hash_of_ends(blocks[i]);
    }
  }

  void record_hash(Bytes block, uint64_t hash) {
    if (Entry* entry = find(block)) entry->is_steady = std::exchange(entry->hash, hash) == hash;
  }

  std::mutex lock_;
  std::optional<WriteWatch> watch_;
  std::map<const char*, Entry> entries_;
};

}  // namespace

std::vector<uint64_t> fingerprints(std::span<const Bytes> blocks) {
  // A forked child starts over: it inherits no watches, and may have inherited the lock while held.
  static KnownBlocks* known = [] {
    pthread_atfork(nullptr, nullptr, [] { known = new KnownBlocks; });
    return new KnownBlocks;
  }();
  return known->fingerprints(blocks);
}

}  // namespace tenloom::driver
