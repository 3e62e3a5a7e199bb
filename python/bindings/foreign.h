// Imports other libraries' tensors: NumPy's from their struct, PyTorch's through DLPack's C
// exchange table, and all others through `__dlpack__`.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "objects.h"
#include "runtime/gpu/driver.h"
#include "runtime/thread_pool.h"

namespace tenloom::python {

/// A Tensor that shares the memory of a DLPack capsule or of any library's tensor. Null if `object`
/// is neither.
Ref<Tensor> import_tensor(nb::handle object);

/// A view of the same memory with another dtype of the same size.
Ref<Tensor> alias_of(const Ref<Tensor>& tensor, DType dtype, bool read_only);

/// The PyTorch tensor that owns this memory, or null. Autograd must be told of writes to it.
nb::handle torch_source(const Tensor& tensor);

/// The CUDA or ROCm stream on which a tensor's library queues its work.
struct WorkStream {
  void* handle = nullptr;  // Null for the default stream.
  bool is_hidden = false;  // Whether the library has no way to report its stream.
};

/// The stream of the library that `object` belongs to. `tensor` is `object` after import.
WorkStream work_stream(nb::handle object, const Any& tensor);

/// Orders the GPU work in this scope after the pending work of the arguments' libraries, and before
/// their later work. If a library's stream is hidden, the destructor waits for the device.
class ForeignStreamScope {
 public:
  /// If `touches_only_arguments` is false, the work is also ordered with the default stream, whose
  /// tensors it may use.
  ForeignStreamScope(Args args, bool touches_only_arguments,
                     const std::function<WorkStream(size_t)>& stream_of);
  ForeignStreamScope(const ForeignStreamScope&) = delete;
  ForeignStreamScope& operator=(const ForeignStreamScope&) = delete;
  ~ForeignStreamScope();

 private:
  std::optional<gpu::StreamScope> scope_;
  std::optional<Device> awaited_;
};

/// Borrows one tensor argument for the length of a call, as cheaply as its library allows.
class BorrowedTensor {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): so that value-initialising leaves it unset.
  BorrowedTensor() {}

  /// Returns the tensor, or None if `object` is not one.
  Any borrow(nb::handle object, bool is_written);
  /// Tells the tensor's library that it was written, if it was borrowed for that.
  void report_write() const;
  /// The OpenMP runtime that the tensor's library uses, or null.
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
