#include "runtime/gpu/device_kernel.h"

#include <algorithm>
#include <utility>

#include "runtime/arguments.h"
#include "runtime/gpu/device_memory.h"
#include "runtime/small_array.h"
#include "runtime/staging.h"
#include "runtime/status.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

/// This thread's call in progress.
class Call {
 public:
  Call(Device device, DeviceProgram& program)
      : device(device), program_(program), outer_(std::exchange(innermost, this)) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { innermost = outer_; }

  void* push(int64_t bytes) { return scratch_.emplace_back(allocate_scratch(device, bytes)).get(); }

  void pop(void* memory) {
    scratch_.erase(std::ranges::find(scratch_, memory, &std::shared_ptr<void>::get),
                   scratch_.end());
  }

  void launch(std::span<const TenloomValue> args) {
    const auto number = static_cast<size_t>(args[0].as.integer);
    const Dimensions blocks{args[1].as.integer, args[2].as.integer, args[3].as.integer};
    if (std::ranges::min(blocks) <= 0) return;
    LoadedCode& code = program_.on(device);
    const std::vector<DeviceCode::Fault>& faults = program_.code.kernels.at(number).faults;
    if (faults.empty()) return code.launch(number, blocks, args.subspan(4));

    std::array<int64_t, 3> report{};
    const std::shared_ptr<void> memory = allocate_scratch(device, sizeof report);
    std::vector<TenloomValue> arguments(args.begin() + 4, args.end());
    arguments.push_back({kTenloomPointer, 0, {.pointer = memory.get()}});
    driver_of(device).upload(report.data(), {memory.get()}, sizeof report);
    code.launch(number, blocks, arguments);
    driver_of(device).download({memory.get()}, report.data(), sizeof report);
    if (report[0] == 0) return;
    const auto& [kind, message] = faults.at(report[0] - 1);
    if (kind != ErrorKind::kIndex) fail(kind, message);
    check_status(kKernelSupport.index_error(message.c_str(), report[1], report[2]));
  }

  static inline thread_local Call* innermost = nullptr;
  const Device device;

 private:
  DeviceProgram& program_;
  Call* outer_;
  std::vector<std::shared_ptr<void>> scratch_;
};

void* push_or_null(int64_t bytes) {
  void* memory = nullptr;
  to_status([&] { memory = Call::innermost->push(bytes); });
  return memory;
}

int32_t call_global(const char* name, const TenloomValue* args, int32_t count,
                    TenloomValue* result) {
  const std::span values(args, count);
  if (name == kLaunch) return to_status([&] { Call::innermost->launch(values); });
  for (const TenloomValue& value : values) {
    if (value.tag == kTenloomDLTensor) value.as.tensor->device = Call::innermost->device;
  }
  return kKernelSupport.call_global(name, args, count, result);
}

}  // namespace

LoadedCode& DeviceProgram::on(Device device) {
  const std::scoped_lock locked(lock_);
  std::unique_ptr<LoadedCode>& loaded = loaded_[device.index];
  if (!loaded) loaded = driver_of(device).load(code);
  return *loaded;
}

Any DeviceKernel::call(Args args) const {
  const Signature& own = *signature();
  const SmallArray<int64_t, 32> slots(own.slot_count());
  bind(args, slots);
  Call call(device_of(args).value_or(Device(own.device, 0)), *program_);
  const Staging staging(
      own, args, slots, [](int64_t bytes) { return Call::innermost->push(bytes); }, copy);
  Any result = run(slots);
  staging.copy_back();
  return result;
}

const KernelSupport& device_support() {
  static const KernelSupport support = [] {
    KernelSupport changed = kKernelSupport;
    changed.push_scratch = push_or_null;
    changed.pop_scratch = [](void* memory) { Call::innermost->pop(memory); };
    changed.call_global = call_global;
    return changed;
  }();
  return support;
}

}  // namespace tenloom::gpu
