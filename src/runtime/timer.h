// Times a function from C++, for `time_evaluator`.
#pragma once

#include <cstdint>

#include "tenloom/function.h"

namespace tenloom {

/// A function that takes the arguments of `timed`, calls it once to warm up, and returns a list of
/// `repeat` times in seconds. Each is the mean of `number` calls, or of as many more as it takes
/// to fill `min_seconds`.
Ref<Function> make_timer(Ref<Function> timed, int64_t number, int64_t repeat, double min_seconds);

}  // namespace tenloom
