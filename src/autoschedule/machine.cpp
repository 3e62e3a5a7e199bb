#include "autoschedule/machine.h"

#include <algorithm>
#include <fstream>

#include "tenloom/threads.h"

namespace tenloom::autoschedule {
namespace {

/// Zero if the system does not say.
int64_t host_l2_bytes() {
  int64_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
  return kibibytes << 10;
}

}  // namespace

Machine Machine::of(const ir::Target& target) {
  constexpr int kThreadsElsewhere = 4;
  // A larger second level is shared between cores.
  constexpr int64_t kMaxPrivateCache = int64_t{2} << 20;
  static const int64_t l2_bytes = host_l2_bytes();

  Machine machine;
  machine.vector_bytes = target.vector_bytes();
  machine.vector_registers = target.vector_registers();
  machine.has_fma = target.has_fma();
  machine.has_masked_loads = target.has_masked_loads();
  machine.threads = target.is_host() ? num_threads() : kThreadsElsewhere;
  if (target.is_host() && l2_bytes > 0) machine.l2_bytes = std::min(l2_bytes, kMaxPrivateCache);
  return machine;
}

}  // namespace tenloom::autoschedule
