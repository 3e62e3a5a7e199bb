// The reserved function names that encode each DeviceOp.
#include "ir/device_calls.h"

#include <algorithm>
#include <array>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::ir {
namespace {

// In the order of DeviceOp.
constexpr auto kNames = std::to_array<std::string_view>({
    "tenloom.barrier",
    "tenloom.shuffle_down",
    "tenloom.atomic_add",
    "tenloom.compare_and_swap",
    "tenloom.copy_async",
    "tenloom.commit_copies",
    "tenloom.await_copies",
    "tenloom.load_matrices",
    "tenloom.multiply_matrices",
    "tenloom.publish_shared",
    "tenloom.begin_products",
    "tenloom.start_product",
    "tenloom.commit_products",
    "tenloom.await_products",
});

}  // namespace

Expr device_call(DType dtype, DeviceOp op, Exprs args) {
  args.insert(args.begin(), make<StringImm>(kHandle, std::string(kNames[static_cast<size_t>(op)])));
  return make<Call>(dtype, Intrinsic::kCallExtern, std::move(args));
}

Stmt device_statement(DeviceOp op, Exprs args) {
  return make<Evaluate>(device_call(DType(), op, std::move(args)));
}

std::optional<DeviceOp> device_op_of(const Call& e) {
  if (e.op != Intrinsic::kCallExtern) return std::nullopt;
  const auto* found = std::ranges::find(kNames, e.args[0].as<StringImm>()->value);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DeviceOp>(found - kNames.begin());
}

bool synchronizes_threads(const NodeRef& code) {
  bool found = false;
  for_each<Call>(code, [&](const Call& e) {
    const auto op = device_op_of(e);
    found |= op == DeviceOp::kBarrier || op == DeviceOp::kShuffleDown;
  });
  return found;
}

}  // namespace tenloom::ir
