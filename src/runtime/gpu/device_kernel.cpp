#include "runtime/gpu/device_kernel.h"

#include <algorithm>
#include <utility>

#include "runtime/arguments.h"
#include "runtime/gpu/device_memory.h"
#include "runtime/gpu/device_scope.h"
#include "runtime/held.h"
#include "runtime/small_array.h"
#include "runtime/status.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

/// The program whose host code this thread is running.
thread_local DeviceProgram* running_program = nullptr;

/// What a kernel writes when it fails a check (see DeviceCode::Entry).
struct FaultReport {
  int64_t number = 0;  // Zero if there was no fault.
  int64_t index = 0;
  int64_t extent = 0;
};

/// Implements kLaunch. If the kernel can fault, this waits for it and throws its error.
void launch(Device device, std::span<const TenloomValue> args) {
  const auto number = static_cast<size_t>(args[0].as.integer);
  const Dimensions blocks{args[1].as.integer, args[2].as.integer, args[3].as.integer};
  const std::span<const TenloomValue> kernel_args = args.subspan(4);
  if (std::ranges::min(blocks) <= 0) return;
  LoadedCode& code = running_program->on(device);
  const std::vector<DeviceCode::Fault>& faults = running_program->code.kernels.at(number).faults;
  if (faults.empty()) return code.launch(number, blocks, kernel_args);

  FaultReport report;
  const std::shared_ptr<void> memory = allocate_scratch(device, sizeof report);
  std::vector<TenloomValue> arguments(kernel_args.begin(), kernel_args.end());
  arguments.push_back({kTenloomPointer, 0, {.pointer = memory.get()}});
  driver_of(device).upload(&report, {memory.get()}, sizeof report);
  code.launch(number, blocks, arguments);
  driver_of(device).download({memory.get()}, &report, sizeof report);
  if (report.number == 0) return;
  const auto& [kind, message] = faults.at(report.number - 1);
  if (kind != ErrorKind::kIndex) fail(kind, message);
  check_status(kKernelSupport.index_error(message.c_str(), report.index, report.extent));
}

/// Implements kFetch.
int64_t fetch(Device device, std::span<const TenloomValue> args) {
  int64_t word = 0;
  driver_of(device).download({args[0].as.pointer, static_cast<uint64_t>(args[1].as.integer)}, &word,
                             std::min<size_t>(args[2].as.integer, sizeof word));
  return word;
}

void* push_or_null(int64_t bytes) {
  void* memory = nullptr;
  to_status([&] { memory = DeviceScope::innermost().push(bytes); });
  return memory;
}

int32_t call_global(const char* name, const TenloomValue* args, int32_t count,
                    TenloomValue* result) {
  const std::span values(args, count);
  const Device device = DeviceScope::innermost().device;
  if (name == kLaunch) return to_status([&] { launch(device, values); });
  if (name == kFetch) return to_status([&] { result->as.integer = fetch(device, values); });
  for (const TenloomValue& value : values) {
    if (value.tag == kTenloomDLTensor) value.as.tensor->device = device;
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
  const DeviceScope scope(device_of(args).value_or(Device(own.device, 0)));
  const HeldScope held;
  const Staging staging = DeviceScope::staging(own, args, slots);
  Any result = run(slots);
  staging.copy_back();
  return result;
}

Any DeviceKernel::run(std::span<int64_t> slots) const {
  const struct Restorer {
    DeviceProgram* outer;
    ~Restorer() { running_program = outer; }
  } restorer{std::exchange(running_program, program_.get())};
  const DeviceScope own_scratch(DeviceScope::innermost().device);
  return Kernel::run(slots);
}

const KernelSupport& device_support() {
  static const KernelSupport support = [] {
    KernelSupport changed = kKernelSupport;
    changed.push_scratch = push_or_null;
    changed.pop_scratch = [](void* memory) { DeviceScope::innermost().pop(memory); };
    changed.call_global = call_global;
    return changed;
  }();
  return support;
}

}  // namespace tenloom::gpu
