// The per-thread flag that cancels a compilation.
#include "ir/stop.h"

#include <stdexcept>

namespace tenloom::ir {
namespace {

thread_local const std::atomic<bool>* stop_flag = nullptr;

}  // namespace

void stop_when(const std::atomic<bool>& flag) { stop_flag = &flag; }

void stop_if_asked() {
  // This is not an Error, which a strategy might catch as the refusal of a schedule step.
  if (stop_flag && stop_flag->load(std::memory_order_relaxed)) throw std::logic_error("stopped");
}

}  // namespace tenloom::ir
