#include "runtime/gpu/device_memory.h"

#include <list>
#include <mutex>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/strided_copy.h"
#include "runtime/layout.h"
#include "runtime/memory.h"
#include "runtime/status.h"

namespace tenloom::gpu {
namespace {

/// The cache of scratch memory that is not in use.
class Pool {
 public:
  struct Block {
    Device device;
    void* stream = nullptr;
    uint64_t capture = 0;
    int64_t bytes = 0;
    std::weak_ptr<void> memory;
    std::shared_ptr<void> owner;  // Null while a block that a graph owns is in the pool.
  };

  static Pool& instance() {
    static Pool* const pool = new Pool();
    return *pool;
  }

  /// Reuses a block of the same stream and capture that is at most about twice too large, or else
  /// allocates one.
  Block take(Device device, int64_t bytes) {
    const uint64_t capture = driver_of(device).capture();
    {
      const std::scoped_lock locked(lock_);
      for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
        if (block->device != device || block->stream != current_stream(device) ||
            block->capture != capture || block->bytes < bytes || block->bytes / 2 > bytes)
          continue;
        Block found = std::move(*block);
        blocks_.erase(block);
        found.owner = found.memory.lock();
        return found;
      }
    }
    const std::shared_ptr<void> memory = allocate(device, bytes);
    driver_of(device).keep_for_graph(memory);
    return {device, current_stream(device), capture, bytes, memory, memory};
  }

  void give(Block block) {
    constexpr int64_t kMaxRetained = int64_t{4} << 30;
    constexpr size_t kMaxBlocks = 256;
    const bool is_captured = block.capture != 0;
    if (is_captured) block.owner = nullptr;
    const std::scoped_lock locked(lock_);
    blocks_.push_front(std::move(block));
    // Freeing memory would invalidate the capture, so nothing is evicted during one.
    if (is_captured) return;
    int64_t total = 0;
    size_t count = 0;
    blocks_.remove_if([&](const Block& kept) {
      if (kept.owner) total += kept.bytes;
      return total > kMaxRetained || ++count > kMaxBlocks;
    });
  }

  void clear() {
    const std::scoped_lock locked(lock_);
    blocks_.clear();
  }

 private:
  std::mutex lock_;
  std::list<Block> blocks_;  // The most recently returned block is first.
};

/// A temporary compact tensor with the shape and dtype of another. It owns its memory.
class CompactTemporary {
 public:
  CompactTemporary(const DLTensor& like, Device device) : view(like) {
    const int64_t bytes = byte_size(shape_of(like), like.dtype);
    memory_ = device.is_host() ? std::shared_ptr<void>(allocate_host(bytes))
                               : allocate_scratch(device, bytes);
    view.data = memory_.get();
    view.device = device;
    view.strides = nullptr;
    view.byte_offset = 0;
  }

  DLTensor view;

 private:
  std::shared_ptr<void> memory_;
};

}  // namespace

std::shared_ptr<void> allocate(Device device, int64_t bytes) {
  Driver& driver = driver_of(device);
  const auto attempt = [&] {
    return std::shared_ptr<void>(driver.allocate(std::max(bytes, kVectorBytes)),
                                 [&driver](void* block) { driver.release(block); });
  };
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kMemory) throw;
  }
  Pool::instance().clear();
  return attempt();
}

std::shared_ptr<void> allocate_scratch(Device device, int64_t bytes) {
  const Pool::Block block = Pool::instance().take(device, bytes);
  return {block.owner.get(),
          [block](void* /*unused*/) { to_status([&] { Pool::instance().give(block); }); }};
}

void copy(const DLTensor& source, const DLTensor& target) {
  const int64_t bytes = byte_size(shape_of(source), source.dtype);
  const Device from = source.device;
  const Device to = target.device;
  // A device that does not exist is an error even for an empty tensor.
  for (const Device device : {from, to}) {
    if (!device.is_host()) driver_of(device);
  }
  if (bytes == 0) return;
  const auto through_temporary_on = [&](Device device) {
    const CompactTemporary between(source, device);
    copy(source, between.view);
    copy(between.view, target);
  };
  if (from.is_host() && to.is_host()) return copy_elements(source, target);
  if (from == to && may_overlap(source, target)) return through_temporary_on(from);
  if (from == to && !(is_compact(source) && is_compact(target)))
    return copy_strided(source, target);
  if (!is_compact(source)) return through_temporary_on(from);
  if (!is_compact(target)) return through_temporary_on(to);
  const Place origin{source.data, source.byte_offset};
  const Place destination{target.data, target.byte_offset};
  if (from.is_host()) return driver_of(to).upload(first_element(source), destination, bytes);
  if (to.is_host()) return driver_of(from).download(origin, first_element(target), bytes);
  if (from == to) return driver_of(to).copy(origin, destination, bytes);
  through_temporary_on(Device());
}

}  // namespace tenloom::gpu
