// A kernel that packs its constant arguments once, and reuses them across calls.
#pragma once

#include <list>
#include <map>
#include <mutex>

#include "driver/pipeline.h"
#include "runtime/model.h"

namespace tenloom::driver {

/// Runs as a model whose weights are the constant arguments. It identifies them by a hash of their
/// bytes, so that it packs them again after any change.
class PackedKernel final : public Kernel {
 public:
  /// `program` is the one function that `kernel` was compiled from.
  PackedKernel(const Kernel& kernel, Program program);

  Any call(Args args) const override;

 private:
  using Numbers = std::vector<int64_t>;

  struct Packed {
    Numbers addresses;
    Numbers contents;  // The cache key: the constants' sizes, strides and hashes.
    std::shared_ptr<Model> model;
  };

  Numbers fixed_values(Args args) const;
  /// The program with the variables of `fixed_` replaced by these values.
  Program specialized(const Numbers& values) const;
  std::shared_ptr<Model> model_for(Args args) const;

  Program program_;
  std::vector<size_t> constants_;       // The positions of the constant parameters.
  std::map<size_t, ir::VarRef> fixed_;  // The variables in their shapes, by slot.
  mutable std::mutex lock_;
  mutable std::map<Numbers, std::shared_ptr<Model>> code_;  // By the values of `fixed_`.
  mutable std::list<Packed> packed_;  // An LRU cache, with the most recent first.
};

}  // namespace tenloom::driver
