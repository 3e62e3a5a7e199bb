// Other libraries' tensors: NumPy's by their struct, PyTorch's by DLPack's C exchange table, and
// all others by `__dlpack__`.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "objects.h"
#include "runtime/gpu/driver.h"
#include "runtime/thread_pool.h"

namespace tenloom::python {

/// Shares the memory of a capsule or of any tensor. Null if `object` is neither.
Ref<Tensor> import_tensor(nb::handle object);

/// The same memory, as a dtype of the same size.
Ref<Tensor> alias_of(const Ref<Tensor>& tensor, DType dtype, bool read_only);

/// The PyTorch tensor whose memory this is, which autograd must hear of writes to. Or null.
nb::handle torch_source(const Tensor& tensor);

/// Where the library that a tensor belongs to has its work on CUDA or ROCm.
struct WorkStream {
  void* handle = nullptr;  // Null for the default stream.
  bool is_hidden = false;  // If the library has no way to say.
};

/// `tensor` is what `object` has been imported as.
WorkStream work_stream(nb::handle object, const Any& tensor);

/// While it lives, this thread's work follows that of the arguments' libraries. Theirs follows it.
class InTheirOrder {
 public:
  /// Unless it `keeps_to_arguments`, the work may touch tensors of the default stream as well.
  InTheirOrder(Args args, bool keeps_to_arguments,
               const std::function<WorkStream(size_t)>& stream_of);
  InTheirOrder(const InTheirOrder&) = delete;
  InTheirOrder& operator=(const InTheirOrder&) = delete;
  ~InTheirOrder();

 private:
  std::optional<gpu::StreamScope> scope_;
  std::optional<Device> awaited_;
};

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

  WorkStream stream() const { return stream_; }

 private:
  static constexpr int kInlineRank = 8;

  DLTensor view_;
  std::array<int64_t, kInlineRank> strides_;
  nb::handle written_;
  const OpenMp* threads_ = nullptr;
  WorkStream stream_;
};

}  // namespace tenloom::python
