#include "runtime/kernel.h"

#include <bit>

#include "runtime/arguments.h"
#include "runtime/held.h"
#include "runtime/memory.h"
#include "runtime/small_array.h"
#include "runtime/staging.h"
#include "runtime/status.h"

namespace tenloom {

Kernel::Kernel(Signature signature, KernelCode code, std::shared_ptr<const void> code_owner)
    : signature_(std::move(signature)), code_(code), code_owner_(std::move(code_owner)) {}

Kernel::Kernel(const Kernel& code, Signature signature)
    : Kernel(std::move(signature), code.code_, code.code_owner_) {}

void Kernel::bind(Args args, std::span<int64_t> slots) const {
  bind_arguments(signature_, args, code_.derive, slots);
}

Any Kernel::call(Args args) const {
  const SmallArray<int64_t, 32> slots(signature_.slot_count());
  bind(args, slots);
  const ScratchScope scratch;
  const HeldScope held;
  return needs_staging(signature_, args) ? run_staged(args, slots) : run(slots);
}

Any Kernel::run(std::span<int64_t> slots) const {
  check_status(code_.run(slots.data()));
  const DType dtype = signature_.result;
  if (dtype == DType()) return {};
  const int64_t bits = slots[signature_.first_derived()];
  if (dtype.is_float()) return std::bit_cast<double>(bits);
  if (dtype.is_bool()) return bits != 0;
  return dtype.is_unsigned() ? Any(static_cast<uint64_t>(bits)) : Any(bits);
}

Any Kernel::run_staged(Args args, std::span<int64_t> slots) const {
  const Staging staging(signature_, args, slots);
  Any result = run(slots);
  staging.copy_back();
  return result;
}

}  // namespace tenloom
