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
  /// Needs compact tensors, of which no written one overlaps another.
  int32_t (*run)(int64_t* slots);
};

/// Generated code behind the routine that checks its arguments and makes any layout work.
class Kernel : public Function {
 public:
  Kernel(Signature signature, KernelCode code, std::shared_ptr<const void> code_owner);
  /// The same code, for arguments that are used otherwise.
  Kernel(const Kernel& code, Signature signature);

  const Signature* signature() const override { return &signature_; }
  Any call(Args args) const override;
  /// Checks nothing: see KernelCode.
  virtual Any run(std::span<int64_t> slots) const;
  /// Checks the arguments, and fills the slots.
  void bind(Args args, std::span<int64_t> slots) const;

 protected:
  /// For checked arguments of which some cannot be used where they lie.
  virtual Any run_staged(Args args, std::span<int64_t> slots) const;

 private:
  Signature signature_;
  KernelCode code_;
  std::shared_ptr<const void> code_owner_;
};

}  // namespace tenloom
