// A generated kernel as a callable function.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/signature.h"
#include "tenloom/function.h"

namespace tenloom {

/// The two generated entry points of a kernel. Neither checks anything about its slots.
struct KernelCode {
  /// Fills the derived slots from the scalars and sizes.
  int32_t (*derive)(int64_t* slots);
  /// Runs the kernel. The tensors must be compact, and no written one may overlap another.
  int32_t (*run)(int64_t* slots);
};

/// Wraps generated code in the call routine, which checks the arguments and copies those whose
/// layout the code cannot take.
class Kernel : public Function {
 public:
  Kernel(Signature signature, KernelCode code, std::shared_ptr<const void> code_owner);
  /// Shares the code of another kernel, but checks calls against a different signature.
  Kernel(const Kernel& code, Signature signature);

  const Signature* signature() const override { return &signature_; }
  Any call(Args args) const override;
  /// Runs the code with no checks, so the slots must meet the conditions of `KernelCode::run`.
  virtual Any run(std::span<int64_t> slots) const;
  /// Checks the arguments, and fills the slots.
  void bind(Args args, std::span<int64_t> slots) const;

 protected:
  /// Runs a checked call in which some arguments must be staged through copies (`staging.h`).
  virtual Any run_staged(Args args, std::span<int64_t> slots) const;

 private:
  Signature signature_;
  KernelCode code_;
  std::shared_ptr<const void> code_owner_;
};

}  // namespace tenloom
