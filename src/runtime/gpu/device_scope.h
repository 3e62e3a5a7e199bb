// The GPU that this thread's call in progress runs on, and that call's scratch memory.
#pragma once

#include <memory>
#include <vector>

#include "runtime/staging.h"

namespace tenloom::gpu {

class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

  /// This thread's innermost scope, which must exist.
  static DeviceScope& innermost();
  /// Stages the arguments in compact copies, which are scratch memory of the innermost scope.
  static Staging staging(const Signature& signature, Args args, std::span<int64_t> slots);

  /// Allocates scratch memory, which lasts until it is popped or the scope ends.
  void* push(int64_t bytes);
  /// Gives back that block, and all that were pushed after it.
  void pop(void* block);

  const Device device;

 private:
  DeviceScope* outer_;
  std::vector<std::shared_ptr<void>> scratch_;
};

}  // namespace tenloom::gpu
