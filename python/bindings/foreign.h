// Other libraries' tensors: NumPy's by their struct, PyTorch's by DLPack's C exchange table, and
// all others by `__dlpack__`.
#pragma once

#include <array>
#include <memory>

#include "objects.h"
#include "runtime/thread_pool.h"

namespace tenloom::python {

/// Shares the memory of a capsule or of any tensor. Null if `object` is neither.
Ref<Tensor> import_tensor(nb::handle object);

/// The same memory, as a dtype of the same size.
Ref<Tensor> alias_of(const Ref<Tensor>& tensor, DType dtype, bool read_only);

/// The PyTorch tensor whose memory this is, which autograd must hear of writes to. Or null.
nb::handle torch_source(const Tensor& tensor);

/// One tensor argument of a kernel, for the length of the call, as cheaply as its library allows.
class BorrowedTensor {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): so that value-initialising leaves it unset.
  BorrowedTensor() {}

  /// None if `object` is not a tensor.
  Any borrow(nb::handle object, bool is_written);
  /// Tells the tensor's library that it was written, if it was borrowed for that.
  void report_write() const;
  /// The threads that the tensor's library works with, or null.
  const OpenMp* threads() const { return threads_; }

  /// On CUDA, the stream that the tensor's library works on now. Null is the default one.
  void* stream() const { return stream_; }

 private:
  static constexpr int kInlineRank = 8;

  DLTensor view_;
  std::array<int64_t, kInlineRank> strides_;
  nb::handle written_;
  const OpenMp* threads_ = nullptr;
  void* stream_ = nullptr;
};

}  // namespace tenloom::python
