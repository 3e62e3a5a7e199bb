// Finds how each operation of a graph depends on the example, for batching (`batching.h`).
#pragma once

#include <unordered_map>

#include "te/gradient/gradient.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

enum class Variation : uint8_t {
  /// It is the same for all examples.
  kNone,
  /// Only its values differ, so it can take an axis of examples.
  kValues,
  /// It is opaque, its control flow differs, or it reads a local operation. It becomes a loop over
  /// the examples.
  kDivergent,
  /// It can be computed only inside such a loop: it belongs to a divergent operation, or it is
  /// *ragged*, which means that its shape differs between examples.
  kLocal,
};

class Variations {
 public:
  using Operations = std::vector<ir::OperationRef>;

  /// `operations` have producers first and end in `results`. `is_given` tells the operations that
  /// are known to vary. The outputs and the heads of one of `rules` vary together.
  Variations(const Operations& operations, const Tensors& results, const Rules& rules,
             ir::FunctionRef<bool(const ir::OperationRef&)> is_given);

  Variation of(const ir::OperationRef& op) const { return variations_.at(op); }

  /// The outputs of the divergent `op`, and of those among `others` that its loop must compute too,
  /// so that no local or divergent operation runs twice.
  Tensors sharing_a_loop(const ir::OperationRef& op, const Operations& others) const;

 private:
  Operations locals_behind(const Tensors& tensors) const;

  /// The branch, the loop or the scan that each operation is directly a part of, if any.
  std::unordered_map<ir::OperationRef, ir::OperationRef> owners_;
  std::unordered_map<ir::OperationRef, Variation> variations_;
};

}  // namespace tenloom::te::graph
