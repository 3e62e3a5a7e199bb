// Adapts functions that work on host memory to tensors on any device.
#pragma once

#include <functional>

#include "tenloom/function.h"

namespace tenloom {

/// Wraps `body` so that it gets a host copy of each GPU tensor. After the call, the copies of
/// writable tensors are copied back.
std::function<Any(Args)> on_host(std::function<Any(Args)> body);

}  // namespace tenloom
