// What the calls of NVIDIA's libraries share.
#pragma once

#include <map>
#include <mutex>

#include "contrib/library.h"
#include "runtime/gpu/driver.h"
#include "runtime/text.h"

namespace tenloom::contrib {

/// A library's handle for each device, which one thread uses at a time.
class Handles {
 public:
  /// Runs `body` in the device's context. The handle is null until `body` has made it.
  void use(Device device, const std::function<void(void*&)>& body) {
    const std::scoped_lock locked(lock_);
    gpu::driver_of(device).with_context([&] { body(handles_[device.index]); });
  }

 private:
  std::mutex lock_;
  std::map<int32_t, void*> handles_;
};

/// The alpha of one and the beta of zero in `alpha * result + beta * output`, in the dtype that the
/// library computes in.
struct Factors {
  const void* one;
  const void* zero;

  template <class Number>
  static Factors of() {
    static constexpr std::array<Number, 2> kNumbers{1, 0};
    return {kNumbers.data(), kNumbers.data() + 1};
  }

  static Factors for_output(DType dtype) {
    if (dtype == kFloat64) return of<double>();
    return dtype == kInt32 ? of<int32_t>() : of<float>();
  }
};

inline int checked_int(int64_t size) {
  if (size < 0 || size > INT32_MAX)
    fail(ErrorKind::kValue, "expected a number from 0 to ", INT32_MAX, ", got ", size);
  return static_cast<int>(size);
}

inline void require_one_device(const Tensor& a, const Tensor& b) {
  if (a.device() != b.device())
    fail(ErrorKind::kValue, "expected one device, got ", a.device(), " and ", b.device());
}

}  // namespace tenloom::contrib
