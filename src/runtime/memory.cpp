#include "runtime/memory.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "runtime/text.h"

namespace tenloom {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kMaxAllocation = int64_t{1} << 60;

void check_size(int64_t bytes) {
  if (bytes < 0 || bytes > kMaxAllocation) {
    fail(ErrorKind::kMemory, "cannot allocate ", static_cast<uint64_t>(bytes), " bytes");
  }
}

/// A stack allocator over one block. A request that does not fit gets a separate allocation, and
/// the block grows to the peak demand the next time that the stack is empty.
class Arena {
 public:
  bool retains = true;

  void* push(int64_t bytes) {
    check_size(bytes);
    bytes = round_up(std::max<int64_t>(bytes, 1), kAlignment);
    const int64_t top = live_.empty() ? 0 : live_.back().top;
    const int64_t peak = std::max(peak_, retains ? std::min(top + bytes, kMaxRetained) : 0);
    if (live_.empty() && (peak > capacity_ || block_.use_count() > 1)) grow(peak);
    std::shared_ptr<char> overflow;
    if (top + bytes > capacity_) overflow = allocate_host(bytes);
    peak_ = peak;
    char* memory = overflow ? overflow.get() : block_.get() + top;
    live_.push_back({memory, top + bytes, std::move(overflow)});
    return memory;
  }

  void pop(void* memory) {
    while (live_.back().memory != memory) live_.pop_back();
    live_.pop_back();
  }

  std::shared_ptr<char> share(const void* memory) const {
    const auto found = std::ranges::find(live_, memory, &Allocation::memory);
    if (found == live_.end()) return nullptr;
    return found->overflow ? found->overflow : block_;
  }

  size_t depth() const { return live_.size(); }
  void unwind(size_t depth) { live_.resize(depth); }

 private:
  static constexpr int64_t kMaxRetained = int64_t{256} << 20;
  // From this size on the block is made of huge pages, whose lines spread evenly over the L2 cache.
  static constexpr int64_t kHugeFrom = int64_t{128} << 10;

  struct Allocation {
    char* memory = nullptr;
    int64_t top = 0;
    std::shared_ptr<char> overflow;
  };

  void grow(int64_t peak) {
    const int64_t size = peak >= kHugeFrom ? round_up(peak, kHugePage) : peak;
    // The old block's pages are released explicitly, since `free` might keep them resident.
    if (capacity_ >= kHugePage && block_.use_count() == 1)
      madvise(block_.get(), capacity_, MADV_DONTNEED);
    // The arena is reset first, so that if this allocation fails, a later and smaller request does
    // not fail too.
    peak_ = capacity_ = 0;
    block_.reset();
    block_ = allocate_host(size);
    capacity_ = size;
  }

  std::shared_ptr<char> block_;
  int64_t capacity_ = 0;
  int64_t peak_ = 0;
  std::vector<Allocation> live_;
};

thread_local Arena arena;

}  // namespace

HostMemory allocate_host(int64_t bytes) {
  check_size(bytes);
  const int64_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<int64_t>(bytes, 1)) != 0) {
    fail(ErrorKind::kMemory, "cannot allocate ", bytes, " bytes");
  }
  if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  return HostMemory(static_cast<char*>(memory));
}

std::shared_ptr<void> allocate_zeros(int64_t bytes) {
  constexpr int64_t kMappedFrom = int64_t{64} << 10;
  if (bytes < kMappedFrom) {
    HostMemory memory = allocate_host(bytes);
    std::fill_n(memory.get(), bytes, 0);
    return memory;
  }
  check_size(bytes);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) fail(ErrorKind::kMemory, "cannot allocate ", bytes, " bytes");
  // With huge pages, each scattered write would commit 2 MiB.
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return {memory, [bytes](void* start) { munmap(start, bytes); }};
}

void trim_heap() { malloc_trim(0); }

void* push_scratch(int64_t bytes) { return arena.push(bytes); }

void pop_scratch(void* memory) { arena.pop(memory); }

std::shared_ptr<const void> share_scratch(const void* memory) { return arena.share(memory); }

ScratchScope::ScratchScope() : depth_(arena.depth()) {}

ScratchScope::~ScratchScope() { arena.unwind(depth_); }

UnretainedScratch::UnretainedScratch() : was_retaining_(std::exchange(arena.retains, false)) {}

UnretainedScratch::~UnretainedScratch() { arena.retains = was_retaining_; }

}  // namespace tenloom
