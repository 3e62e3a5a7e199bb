#include "runtime/gpu/device_scope.h"

#include <algorithm>
#include <utility>

#include "runtime/gpu/device_memory.h"

namespace tenloom::gpu {
namespace {

thread_local DeviceScope* scope_of_thread = nullptr;

}  // namespace

DeviceScope::DeviceScope(Device device)
    : device(device), outer_(std::exchange(scope_of_thread, this)) {}

DeviceScope::~DeviceScope() { scope_of_thread = outer_; }

DeviceScope& DeviceScope::innermost() { return *scope_of_thread; }

Staging DeviceScope::staging(const Signature& signature, Args args, std::span<int64_t> slots) {
  return {signature, args, slots, [](int64_t bytes) { return innermost().push(bytes); }, copy};
}

void* DeviceScope::push(int64_t bytes) {
  return scratch_.emplace_back(allocate_scratch(device, bytes)).get();
}

void DeviceScope::pop(void* block) {
  scratch_.erase(std::ranges::find(scratch_, block, &std::shared_ptr<void>::get), scratch_.end());
}

}  // namespace tenloom::gpu
