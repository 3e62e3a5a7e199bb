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
  /// It is opaque, or its control flow differs. It becomes a loop over the examples.
  kDivergent,
  /// It can be computed only inside such a loop: it belongs to a divergent operation, or follows
  /// from a size that differs between examples.
  kLocal,
};

/// The variation of each of `operations`, which have producers first and end in `results`.
/// `is_given` tells the operations that are known to vary. The outputs and the heads of one of
/// `rules` vary together.
std::unordered_map<ir::OperationRef, Variation> variations_of(
    const std::vector<ir::OperationRef>& operations, const Tensors& results, const Rules& rules,
    ir::FunctionRef<bool(const ir::OperationRef&)> is_given);

}  // namespace tenloom::te::graph
