#pragma once

#include <list>
#include <map>
#include <mutex>

#include "driver/pipeline.h"
#include "runtime/model.h"

namespace tenloom::driver {

/// A kernel with constant arguments. It runs as a model whose weights they are, and knows them by a
/// hash of their bytes, so that it packs them again after any change.
class PackedKernel final : public Kernel {
 public:
  /// `program` is the one function that `kernel` was compiled from.
  PackedKernel(const Kernel& kernel, Program program);

  Any call(Args args) const override;

 private:
  using Numbers = std::vector<int64_t>;

  struct Packed {
    Numbers addresses;
    Numbers contents;  // The shapes, the strides and the hashes.
    std::shared_ptr<Model> model;
  };

  Numbers fixed_values(Args args) const;
  /// The function for these values of `fixed_`.
  Program specialized(const Numbers& values) const;
  std::shared_ptr<Model> model_for(Args args) const;

  Program program_;
  std::vector<size_t> constants_;       // Their positions.
  std::map<size_t, ir::VarRef> fixed_;  // The variables in their shapes, by slot.
  mutable std::mutex lock_;
  mutable std::map<Numbers, std::shared_ptr<Model>> code_;
  mutable std::list<Packed> packed_;  // The latest first.
};

}  // namespace tenloom::driver
