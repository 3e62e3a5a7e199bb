#include "runtime/thread_count.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "runtime/text.h"
#include "runtime/thread_pool.h"
#include "tenloom/threads.h"

namespace tenloom {
namespace {

std::atomic<int> chosen_count{0};

std::optional<int> quota_of(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, kMaxThreads));
}

int default_count() {
  for (const char* name : {"TENLOOM_NUM_THREADS", "TVM_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* text = std::getenv(name);
    const int64_t count = text ? std::strtoll(text, nullptr, 10) : 0;
    if (count > 0) return static_cast<int>(std::min<int64_t>(count, kMaxThreads));
  }
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : static_cast<int>(std::thread::hardware_concurrency());
  const int limit = cgroup_cpu_limit("/proc/self/cgroup", "/sys/fs/cgroup").value_or(kMaxThreads);
  return std::clamp(cpus, 1, limit);
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const std::string& membership, const std::string& mount) {
  std::optional<int> limit;
  std::ifstream lines(membership);
  // Each line is "id:controllers:path", and version 2 names no controllers.
  for (std::string line; std::getline(lines, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string root = concat(mount, '/', line.substr(first + 1, second - first - 1));
    for (std::string path = line.substr(second + 1);; path.resize(path.rfind('/'))) {
      if (const auto quota = quota_of(root + path))
        limit = std::min(limit.value_or(*quota), *quota);
      if (path.find('/') == std::string::npos) break;
    }
  }
  return limit;
}

int num_threads() {
  int count = chosen_count.load(std::memory_order_relaxed);
  if (count == 0) {
    count = default_count();
    chosen_count.store(count, std::memory_order_relaxed);
  }
  return count;
}

void set_num_threads(int count) {
  if (count < 0 || count > kMaxThreads) {
    fail(ErrorKind::kValue, "set_num_threads: expected 1 to ", kMaxThreads,
         ", or 0 for the default, got ", count);
  }
  chosen_count.store(count, std::memory_order_relaxed);
}

}  // namespace tenloom
