#include "runtime/timer.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "runtime/arguments.h"
#include "runtime/text.h"

namespace tenloom {
namespace {

class Timer final : public Function {
 public:
  Timer(Ref<Function> timed, int64_t number, int64_t repeat, double min_seconds)
      : timed_(std::move(timed)), number_(number), repeat_(repeat), min_seconds_(min_seconds) {}

  const Signature* signature() const override { return timed_->signature(); }

  Any call(Args args) const override {
    const Device device = device_of(args).value_or(Device());
    timed_->call(args);
    device.synchronize();
    std::vector<Any> means;
    for (int64_t number = number_; std::ssize(means) < repeat_;) {
      const auto start = std::chrono::steady_clock::now();
      for (int64_t i = 0; i < number; ++i) timed_->call(args);
      device.synchronize();
      const double seconds =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      if (seconds >= min_seconds_) {
        means.emplace_back(seconds / static_cast<double>(number));
      } else {
        const double growth = std::clamp(1.1 * min_seconds_ / seconds, 1.1, 1000.0);
        number = static_cast<int64_t>(std::ceil(static_cast<double>(number) * growth));
      }
    }
    return make_ref<List>(std::move(means));
  }

 private:
  Ref<Function> timed_;
  int64_t number_;
  int64_t repeat_;
  double min_seconds_;
};

}  // namespace

Ref<Function> make_timer(Ref<Function> timed, int64_t number, int64_t repeat, double min_seconds) {
  if (number < 1 || repeat < 1 || !std::isfinite(min_seconds)) {
    fail(ErrorKind::kValue,
         "time_evaluator: expected number and repeat of 1 or more, and a finite time");
  }
  return make_ref<Timer>(std::move(timed), number, repeat, min_seconds);
}

}  // namespace tenloom
