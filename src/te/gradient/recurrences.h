// The gradient of a scan is a scan from the last row to the first.
//
//     y[t] = f(y[t - 1], x[t])   ->   a[t] = head[t] + a[t + 1] * df/dy,   x_grad[t] = a[t] * df/dx
//
// One step is written out with time as a variable, differentiated, and batched over time again.
// Only what leads back to the state is in the new scan, so a weight's gradient is one large
// product.
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// One contribution to a tensor's gradient.
struct TensorGradient {
  ir::TensorRef tensor;
  ir::TensorRef gradient;
};

/// The gradients of the scan's inits, and of each tensor that its steps read and that `is_wanted`.
/// A head may be null, and has the extents `batch` before those of its output.
std::vector<TensorGradient> scan_gradients(const ir::OperationRef& scan, const Tensors& heads,
                                           const ir::Exprs& batch,
                                           ir::FunctionRef<bool(const ir::TensorRef&)> is_wanted);

}  // namespace tenloom::te::graph
