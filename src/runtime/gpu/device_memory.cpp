#include "runtime/gpu/device_memory.h"

#include <list>
#include <mutex>

#include "runtime/gpu/driver.h"
#include "runtime/layout.h"
#include "runtime/memory.h"
#include "runtime/status.h"

namespace tenloom::gpu {
namespace {

/// Scratch memory that is not in use.
class Pool {
 public:
  struct Block {
    Device device;
    void* stream = nullptr;
    int64_t bytes = 0;
    std::shared_ptr<void> memory;
  };

  static Pool& instance() {
    static Pool* const pool = new Pool();
    return *pool;
  }

  Block take(Device device, int64_t bytes) {
    {
      const std::scoped_lock locked(lock_);
      for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
        if (block->device != device || block->stream != current_stream() || block->bytes < bytes ||
            block->bytes / 2 > bytes)
          continue;
        Block found = std::move(*block);
        blocks_.erase(block);
        return found;
      }
    }
    return {device, current_stream(), bytes, allocate(device, bytes)};
  }

  void give(Block block) {
    constexpr int64_t kMaxRetained = int64_t{1} << 30;
    constexpr size_t kMaxBlocks = 256;
    const std::scoped_lock locked(lock_);
    blocks_.push_front(std::move(block));
    int64_t total = 0;
    size_t count = 0;
    blocks_.remove_if([&](const Block& kept) {
      return (total += kept.bytes) > kMaxRetained || ++count > kMaxBlocks;
    });
  }

  void clear() {
    const std::scoped_lock locked(lock_);
    blocks_.clear();
  }

 private:
  std::mutex lock_;
  std::list<Block> blocks_;  // The latest first.
};

/// The bytes from a tensor's lowest to its highest, in the host's memory.
class HostImage {
 public:
  HostImage(const DLTensor& tensor, bool is_fetched) : view(tensor), device_(tensor.device) {
    if (device_.is_host()) return;
    const AddressRange range = address_range(tensor);
    place_ = {tensor.data, range.begin - reinterpret_cast<uintptr_t>(tensor.data)};
    size_ = range.end - range.begin;
    memory_ = allocate_host(static_cast<int64_t>(size_));
    view.data = memory_.get();
    view.byte_offset = tensor.byte_offset - place_.offset;
    if (is_fetched) driver_of(device_).download(place_, memory_.get(), size_);
  }

  void write_back() const {
    if (memory_) driver_of(device_).upload(memory_.get(), place_, size_);
  }

  DLTensor view;

 private:
  Device device_;
  Place place_;
  size_t size_ = 0;
  HostMemory memory_;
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
  return {block.memory.get(),
          [block](void* /*unused*/) { to_status([&] { Pool::instance().give(block); }); }};
}

void copy(const DLTensor& source, const DLTensor& target) {
  const int64_t bytes = byte_size(shape_of(source), source.dtype);
  const Device from = source.device;
  const Device to = target.device;
  for (const Device device : {from, to}) {
    if (!device.is_host()) driver_of(device);
  }
  if (bytes == 0) return;
  const Place origin{source.data, source.byte_offset};
  const Place destination{target.data, target.byte_offset};
  if (is_compact(source) && is_compact(target)) {
    if (from.is_host()) return driver_of(to).upload(first_element(source), destination, bytes);
    if (to.is_host()) return driver_of(from).download(origin, first_element(target), bytes);
    if (from == to && !may_overlap(source, target))
      return driver_of(to).copy(origin, destination, bytes);
  }
  const HostImage image(target, !is_compact(target));
  copy_elements(HostImage(source, true).view, image.view);
  image.write_back();
}

}  // namespace tenloom::gpu
