// Compact copies that stand in for the arguments whose layout generated code cannot take.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "runtime/layout.h"
#include "runtime/memory.h"
#include "runtime/signature.h"
#include "tenloom/function.h"

namespace tenloom {

/// Whether any argument is strided, misaligned, or written while it overlaps another.
bool needs_staging(const Signature& signature, Args args);

class Staging {
 public:
  using Push = void* (*)(int64_t bytes);
  using Copy = void (*)(const DLTensor& source, const DLTensor& target);

  /// Makes the copies in memory from `push`, and puts the address of each in its argument's slot.
  /// The caller frees that memory.
  Staging(const Signature& signature, Args args, std::span<int64_t> slots, Push push = push_scratch,
          Copy copy = copy_elements);

  /// Copies the staged outputs back to the caller's tensors, once the kernel has run.
  void copy_back() const;

 private:
  Copy copy_;
  std::vector<std::pair<DLTensor, const DLTensor*>> outputs_;
};

}  // namespace tenloom
