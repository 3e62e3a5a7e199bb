#pragma once

#include <functional>

#include "tenloom/function.h"

namespace tenloom {

/// `body`, for tensors on any device. It gets the host's copies of those on a GPU, and what it may
/// write goes back.
std::function<Any(Args)> on_host(std::function<Any(Args)> body);

}  // namespace tenloom
