#include "ir/stop.h"

#include <stdexcept>

namespace tenloom::ir {
namespace {

thread_local const std::atomic<bool>* asked = nullptr;

}  // namespace

void stop_when(const std::atomic<bool>& flag) { asked = &flag; }

void stop_if_asked() {
  // Not an Error, which a strategy might take for a refusal.
  if (asked && asked->load(std::memory_order_relaxed)) throw std::logic_error("stopped");
}

}  // namespace tenloom::ir
