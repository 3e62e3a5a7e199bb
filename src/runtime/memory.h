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

/// Aligned to kAlignment. Throws a MemoryError rather than return null.
HostMemory allocate_host(int64_t bytes);

/// As `allocate_host`, but zeros. A large block takes memory only for the pages that are written.
std::shared_ptr<void> allocate_zeros(int64_t bytes);

/// Hands the pages of freed memory back to the system. It walks the whole heap, so it is slow.
void trim_heap();

/// Takes `bytes` from the top of this thread's arena, which is a stack.
void* push_scratch(int64_t bytes);
/// Gives back `memory` and all that this thread pushed after it.
void pop_scratch(void* memory);

/// Keeps `memory` from being freed, if it is in this thread's arena. Once the arena is empty, it
/// also leaves the memory to whoever still holds this.
std::shared_ptr<const void> share_scratch(const void* memory);

/// Gives back whatever this thread pushes during its life, so that failing code need not.
class ScratchScope {
 public:
  ScratchScope();
  ScratchScope(const ScratchScope&) = delete;
  ScratchScope& operator=(const ScratchScope&) = delete;
  ~ScratchScope();

 private:
  size_t depth_;
};

/// While it lives, what this thread pushes does not make its arena grow: it is needed only once.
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
