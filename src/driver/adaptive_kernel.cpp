#include "driver/adaptive_kernel.h"

#include <algorithm>
#include <numeric>

#include "codegen/llvm/jit.h"
#include "driver/cache.h"
#include "ir/attributes.h"
#include "ir/traverse.h"
#include "runtime/layout.h"

namespace tenloom::driver {
namespace {

/// A tensor with its axes in the order of their strides.
struct Permuted {
  schedule::AxisOrder order;
  std::vector<int64_t> shape;
  DLTensor view{};
};

/// Sorts the tensor's axes by decreasing stride. `result.order` stays empty unless that makes a
/// non-compact tensor compact.
void permute(const DLTensor& tensor, Permuted& result) {
  if (is_compact(tensor)) return;
  schedule::AxisOrder order(tensor.ndim);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int d) {
    return tensor.shape[d] == 1 ? INT64_MAX : tensor.strides[d];
  });
  std::vector<int64_t> strides = ir::transformed(order, [&](int d) { return tensor.strides[d]; });
  result.shape = ir::transformed(order, [&](int d) { return tensor.shape[d]; });
  result.view = tensor;
  result.view.shape = result.shape.data();
  result.view.strides = strides.data();
  if (is_compact(result.view)) result.order = std::move(order);
  result.view.strides = nullptr;
}

}  // namespace

graph::Aliases AdaptiveKernel::aliases_in(Args args) const {
  const ir::PrimFunc& func = *program_.functions[0];
  const std::vector<Parameter>& parameters = signature()->parameters;
  graph::Aliases aliases;
  if (!program_.schedule || func.has_effects || find_attribute(func.attributes, ir::kScheduled))
    return aliases;
  std::vector<bool> is_taken(args.size());
  for (size_t output = 0; output < args.size(); ++output) {
    if (!parameters[output].is_written || parameters[output].is_read) continue;
    const DLTensor& result = *args[output].dl_tensor();
    for (size_t input = 0; input < args.size(); ++input) {
      if (!parameters[input].is_read || parameters[input].is_written || is_taken[input]) continue;
      const DLTensor& source = *args[input].dl_tensor();
      if (first_element(source) != first_element(result) || !is_compact(source) ||
          !is_compact(result) || args[input].is_read_only())
        continue;
      aliases.emplace_back(output, input);
      is_taken[input] = true;
      break;
    }
  }
  return aliases;
}

Any AdaptiveKernel::run_staged(Args args, std::span<int64_t> slots) const {
  if (const graph::Aliases aliases = aliases_in(args); !aliases.empty()) {
    std::vector<Any> rest;
    for (size_t i = 0; i < args.size(); ++i) {
      if (std::ranges::count(aliases, i, &graph::Aliases::value_type::first) == 0)
        rest.push_back(args[i]);
    }
    const Ref<Kernel> variant = variant_for({{}, aliases});
    return variant ? variant->call(rest) : Kernel::run_staged(args, slots);
  }
  const ir::PrimFunc& func = *program_.functions[0];
  std::vector<Permuted> permuted(args.size());
  std::vector<Any> variant_args(args.begin(), args.end());
  bool any_is_permuted = false;
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = signature()->parameters[i];
    // A kernel with effects keeps its layouts, since an external call may be passed the parameter's
    // memory, and expects the declared layout.
    if (!parameter.is_read || parameter.is_written || func.has_effects) continue;
    permute(*args[i].dl_tensor(), permuted[i]);
    if (permuted[i].order.empty()) continue;
    variant_args[i] = &permuted[i].view;
    any_is_permuted = true;
  }
  if (!any_is_permuted) return Kernel::run_staged(args, slots);
  const Layouts layouts = ir::transformed(permuted, [](const Permuted& p) { return p.order; });
  const Ref<Kernel> variant = variant_for({layouts, {}});
  return variant ? variant->call(variant_args) : Kernel::run_staged(args, slots);
}

Ref<Kernel> AdaptiveKernel::variant_for(const Usage& usage) const {
  constexpr int kCallsToCompile = 2;
  constexpr size_t kMaxVariants = 16;
  {
    // A caller that finds the lock taken stages a copy instead of waiting, since in a forked child
    // the lock might never be released.
    const std::unique_lock locked(lock_, std::try_to_lock);
    if (!locked || (variants_.size() == kMaxVariants && !variants_.contains(usage))) return nullptr;
    Variant& variant = variants_[usage];
    if (variant.calls == kCallsToCompile) return variant.kernel;
    if (++variant.calls < kCallsToCompile) return nullptr;
  }
  Program program = program_;
  std::tie(program.layouts, program.aliases) = usage;
  Ref<Kernel> kernel;
  try {
    kernel = codegen::load_object(cached_object(program))->kernels()[0];
  } catch (const Error& error) {
    // There may be no such variant: the user's schedule may depend on the declared layout, and the
    // declared shapes of aliased parameters may differ.
    if (error.kind() != ErrorKind::kSchedule) throw;
  }
  const std::scoped_lock locked(lock_);
  return variants_[usage].kernel = std::move(kernel);
}

}  // namespace tenloom::driver
