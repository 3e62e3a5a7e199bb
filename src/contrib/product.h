// The arguments of a library's matrix product: (a, b, c, transposes_a, transposes_b).
#pragma once

#include "contrib/library.h"

namespace tenloom::contrib {

struct Product {
  /// Throws unless the shapes fit. An input that overlaps the output is copied.
  Product(Args args, size_t rank, DLDeviceType device);

  /// The stride from one matrix to the next, in elements. It is zero if one matrix is broadcast.
  static int64_t batch_stride(const Tensor& tensor) {
    const auto shape = tensor.shape();
    return shape.size() == 3 && shape[0] > 1 ? shape[1] * shape[2] : 0;
  }

  Ref<Tensor> a, b, c;
  bool transposes_a, transposes_b;
  int64_t batch = 1, rows = 0, columns = 0, depth = 0;
};

}  // namespace tenloom::contrib
