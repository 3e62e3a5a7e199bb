// A kernel that specializes itself to the layouts and the aliasing of its arguments.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "driver/pipeline.h"
#include "runtime/kernel.h"

namespace tenloom::driver {

/// Avoids the copies that staging makes, by compiling a variant of the kernel for a usage that
/// recurs: inputs that are dense but permuted, as `w.T` is, or outputs that alias inputs.
class AdaptiveKernel final : public Kernel {
 public:
  /// `program` is the one function that `kernel` was compiled from.
  AdaptiveKernel(const Kernel& kernel, Program program)
      : Kernel(kernel), program_(std::move(program)) {}

 private:
  using Layouts = std::vector<schedule::AxisOrder>;
  using Usage = std::pair<Layouts, graph::Aliases>;

  struct Variant {
    int calls = 0;
    Ref<Kernel> kernel;
  };

  Any run_staged(Args args, std::span<int64_t> slots) const override;
  /// The (output, input) pairs of arguments that are compact and start at the same address.
  graph::Aliases aliases_in(Args args) const;
  /// The variant for this usage. It is null until the usage has recurred, and if it cannot be
  /// compiled.
  Ref<Kernel> variant_for(const Usage& usage) const;

  Program program_;
  mutable std::mutex lock_;
  mutable std::map<Usage, Variant> variants_;
};

}  // namespace tenloom::driver
