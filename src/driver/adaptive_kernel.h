#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "driver/pipeline.h"
#include "runtime/kernel.h"

namespace tenloom::driver {

/// A kernel that compiles a variant of itself for inputs that keep coming dense but permuted, as
/// `w.T` does, or for outputs that keep being inputs too, and so stops copying them.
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
  graph::Aliases aliases_in(Args args) const;
  /// Null until the usage has recurred.
  Ref<Kernel> variant_for(const Usage& usage) const;

  Program program_;
  mutable std::mutex lock_;
  mutable std::map<Usage, Variant> variants_;
};

}  // namespace tenloom::driver
