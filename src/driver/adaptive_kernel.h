#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "driver/pipeline.h"
#include "runtime/kernel.h"

namespace tenloom::driver {

/// A kernel that compiles a variant of itself for inputs that keep coming dense but permuted, as
/// `w.T` does, and so stops copying them.
class AdaptiveKernel final : public Kernel {
 public:
  /// `program` is the one function that `kernel` was compiled from.
  AdaptiveKernel(const Kernel& kernel, Program program)
      : Kernel(kernel), program_(std::move(program)) {}

 private:
  using Layouts = std::vector<schedule::AxisOrder>;

  struct Variant {
    int calls = 0;
    Ref<Kernel> kernel;
  };

  Any run_staged(Args args, std::span<int64_t> slots) const override;
  /// Null until the layouts have recurred.
  Ref<Kernel> variant_for(const Layouts& layouts) const;

  Program program_;
  mutable std::mutex lock_;
  mutable std::map<Layouts, Variant> variants_;
};

}  // namespace tenloom::driver
