// Host memory: long-lived blocks, and each thread's reused scratch arena.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace tenloom {

inline constexpr int64_t kAlignment = 64;

constexpr int64_t round_up(int64_t bytes, int64_t unit = kAlignment) {
  return (bytes + unit - 1) / unit * unit;
}

struct FreeMemory {
  void operator()(void* memory) const { std::free(memory); }
};
using HostMemory = std::unique_ptr<char, FreeMemory>;

/// Allocates memory that is aligned to kAlignment. Throws a MemoryError rather than return null.
HostMemory allocate_host(int64_t bytes);

/// Like `allocate_host`, but zero-filled. A large block takes physical memory only for the pages
/// that are written.
std::shared_ptr<void> allocate_zeros(int64_t bytes);

/// Hands the pages of freed memory back to the system. It walks the whole heap, so it is slow.
void trim_heap();

/// Takes `bytes` from the top of this thread's arena, which is a stack.
void* push_scratch(int64_t bytes);
/// Frees `memory` and everything that this thread pushed after it.
void pop_scratch(void* memory);

/// An owner that keeps `memory` allocated, or null if it is not an allocation in this thread's
/// arena. If the owner is still held when the arena has emptied, the arena moves to a new block.
std::shared_ptr<const void> share_scratch(const void* memory);

/// On destruction, pops whatever this thread pushed during the scope, so error paths need not.
class ScratchScope {
 public:
  ScratchScope();
  ScratchScope(const ScratchScope&) = delete;
  ScratchScope& operator=(const ScratchScope&) = delete;
  ~ScratchScope();

 private:
  size_t depth_;
};

/// Within this scope, this thread's pushes do not grow its arena. It is for work that runs once.
class UnretainedScratch {
 public:
  UnretainedScratch();
  UnretainedScratch(const UnretainedScratch&) = delete;
  UnretainedScratch& operator=(const UnretainedScratch&) = delete;
  ~UnretainedScratch();

 private:
  bool was_retaining_;
};

}  // namespace tenloom
