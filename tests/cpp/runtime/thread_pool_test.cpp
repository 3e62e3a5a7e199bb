#include "runtime/thread_pool.h"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "runtime/status.h"
#include "runtime/thread_count.h"
#include "runtime_support.h"
#include "tenloom/threads.h"

namespace tenloom::testing {
namespace {

constexpr int64_t kHeavy = 1000000;

template <class Body>
void parallel(int64_t extent, int64_t cycles, Body body) {
  const ParallelTask task = [](void* closure, int64_t begin, int64_t end) {
    return to_status([&] {
      for (int64_t i = begin; i < end; ++i) (*static_cast<Body*>(closure))(i);
    });
  };
  check_status(parallel_for(task, &body, extent, cycles));
}

void expect_each_once(int64_t extent) {
  std::vector<int> counts(extent);
  parallel(extent, kHeavy, [&](int64_t i) { ++counts[i]; });
  EXPECT_EQ(counts, std::vector<int>(extent, 1));
}

class ThreadPool : public ::testing::Test {
 public:
  ThreadPool() { set_num_threads(4); }
  ~ThreadPool() override { set_num_threads(0); }
};

TEST_F(ThreadPool, RunsEachIterationOnce) {
  for (int round = 0; round < 600; ++round) {
    set_num_threads(1 + round % 7);
    expect_each_once(round % 97);
  }
}

TEST_F(ThreadPool, UsesWorkersOnlyForEnoughWork) {
  const auto caller = std::this_thread::get_id();
  parallel(100, 1, [&](int64_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
  // Each iteration waits for the other, which only a second thread can start.
  std::atomic<int> started = 0;
  parallel(2, kHeavy, [&](int64_t) {
    ++started;
    while (started < 2) std::this_thread::yield();
  });
}

TEST_F(ThreadPool, NestsAndServesConcurrentCallers) {
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([] {
      for (int round = 0; round < 100; ++round)
        parallel(5, kHeavy, [](int64_t i) { expect_each_once(i + 3); });
    });
  }
}

TEST_F(ThreadPool, AFailureReachesTheCallerFromAnyThread) {
  for (int64_t culprit = 0; culprit < 32; ++culprit) {
    const auto body = [&](int64_t i) {
      if (i == culprit) fail(ErrorKind::kIndex, "at ", i);
    };
    EXPECT_ERROR(parallel(32, kHeavy, body), concat("IndexError: at ", culprit));
  }
  expect_each_once(32);
}

TEST(ThreadCount, TheTightestCgroupQuotaCounts) {
  const std::filesystem::path root = ::testing::TempDir() + concat("cgroup", getpid());
  std::filesystem::create_directories(root / "outer/inner");
  std::filesystem::create_directories(root / "cpu,cpuacct/old");
  const auto limit = [&](const char* membership) {
    std::ofstream(root / "membership") << membership;
    return cgroup_cpu_limit(root / "membership", root);
  };
  std::ofstream(root / "outer/inner/cpu.max") << "max 100000\n";
  EXPECT_EQ(limit("0::/outer/inner\n"), std::nullopt);
  std::ofstream(root / "outer/cpu.max") << "250000 100000\n";
  EXPECT_EQ(limit("0::/outer/inner\n"), 3);
  std::ofstream(root / "cpu,cpuacct/old/cpu.cfs_quota_us") << "50000\n";
  std::ofstream(root / "cpu,cpuacct/old/cpu.cfs_period_us") << "100000\n";
  EXPECT_EQ(limit("5:memory:/x\n3:cpu,cpuacct:/old\n"), 1);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace tenloom::testing
