// Ending a compilation early.
#pragma once

#include <atomic>

namespace tenloom::ir {

/// Once `flag` is set, making a node on this thread throws. The flag must outlive the thread.
void stop_when(const std::atomic<bool>& flag);

void stop_if_asked();

}  // namespace tenloom::ir
