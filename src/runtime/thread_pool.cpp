#include "runtime/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <climits>
#include <csignal>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

#include "runtime/memory.h"
#include "runtime/status.h"
#include "tenloom/threads.h"

namespace tenloom {
namespace {

thread_local const OpenMp* borrowed = nullptr;

/// Whether this process was forked and has not called exec since. Linux records that in the
/// process's flags, so it is known even if this library was loaded after the fork.
bool began_as_fork() {
  constexpr int kFieldsBeforeFlags = 6;  // After the name, which ends at the last parenthesis.
  constexpr unsigned kForkedWithoutExec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  for (int skipped = 0; skipped < kFieldsBeforeFlags; ++skipped) fields >> status;
  unsigned flags = 0;
  return !(fields >> flags) || (flags & kForkedWithoutExec) != 0;
}

void cpu_relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Within this scope, this thread rounds and flushes subnormals as `mode` says. A worker would
/// otherwise keep the mode of the thread that created it, although libraries such as XLA change the
/// caller's mode around their calls.
class FloatMode {
 public:
  explicit FloatMode(const femode_t& mode) {
    fegetmode(&own_);
    fesetmode(&mode);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { fesetmode(&own_); }

 private:
  femode_t own_{};
};

/// A counter that threads can wait on: they spin, and then sleep.
class alignas(64) Signal {
 public:
  uint32_t value() const { return value_.load(); }

  void raise() {
    value_.fetch_add(1);
    if (sleepers_.load() > 0) futex(FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  void sleep_until_changed(uint32_t seen) {
    if (value() != seen) return;
    sleepers_.fetch_add(1);
    while (value() == seen) futex(FUTEX_WAIT_PRIVATE, seen);
    sleepers_.fetch_sub(1);
  }

  /// Spins until the counter differs from `seen`, or for a limited time. The time is extended while
  /// other threads have `unfinished` work: on a busy host, a virtual core that has gone to sleep
  /// takes a millisecond to wake, and holds up the next loop.
  void spin_until_changed(uint32_t seen, const std::atomic<int64_t>& unfinished) const {
    constexpr auto kIdleTime = std::chrono::microseconds(200);
    constexpr auto kLongestTime = std::chrono::milliseconds(20);
    constexpr int kPollsPerYield = 32;
    const auto start = std::chrono::steady_clock::now();
    for (auto now = start, last_busy = start;
         now < std::min(last_busy + kIdleTime, start + kLongestTime);) {
      for (int poll = 0; poll < kPollsPerYield; ++poll) {
        if (value() != seen) return;
        cpu_relax();
      }
      sched_yield();  // Another library's workers may want this core.
      now = std::chrono::steady_clock::now();
      if (unfinished.load(std::memory_order_relaxed) > 0) last_busy = now;
    }
  }

 private:
  void futex(int operation, uint32_t argument) {
    syscall(SYS_futex, &value_, operation, argument, nullptr, nullptr, 0);
  }

  std::atomic<uint32_t> value_{0};
  std::atomic<int32_t> sleepers_{0};
};

/// A work-stealing pool. A loop is cut into chunks, and the chunks are divided into one shard for
/// each thread. A thread empties its own shard first, so that repeated calls find their data in the
/// same core's cache. It then steals from the other shards, so that nobody waits for a worker which
/// has not started.
class Pool {
 public:
  bool try_acquire() { return !busy_.exchange(true, std::memory_order_acquire); }

  int32_t run_and_release(ParallelTask task, void* closure, int64_t extent, int64_t chunks,
                          int threads) {
    open_mp_ = borrowed && !is_fork_ && borrowed->max_threads() >= threads ? borrowed : nullptr;
    if (!open_mp_) start_workers(threads - 1);
    task_ = task;
    closure_ = closure;
    extent_ = extent;
    chunks_ = chunks;
    fegetmode(&float_mode_);
    failed_.store(false, std::memory_order_relaxed);
    unfinished_.store(chunks_, std::memory_order_relaxed);
    threads_.store(threads, std::memory_order_relaxed);
    caller_cpu_.store(sched_getcpu(), std::memory_order_relaxed);
    const uint32_t finished_before = finished_.value();
    for (int t = 0; t < threads; ++t) {
      shards_[t].end = chunks_ * (t + 1) / threads;
      shards_[t].unclaimed.store(shards_[t].end - chunks_ * t / threads, std::memory_order_release);
    }
    if (open_mp_) {
      // The whole team runs, since OpenMP would destroy and create threads if its size changed.
      const auto join = [](void* self) {
        static_cast<Pool*>(self)->work(static_cast<Pool*>(self)->open_mp_->thread_number());
      };
      open_mp_->parallel(join, this, 0, 0);
    } else {
      started_.raise();
      work(0);
    }
    finished_.spin_until_changed(finished_before, unfinished_);
    finished_.sleep_until_changed(finished_before);
    const int32_t status = failure_ ? record_failure(std::exchange(failure_, nullptr)) : 0;
    busy_.store(false, std::memory_order_release);
    return status;
  }

 private:
  struct alignas(64) Shard {
    std::atomic<int64_t> unclaimed{0};
    int64_t end = 0;
  };

  void start_workers(int count) {
    if (workers_ >= count) return;
    // Workers inherit a mask that leaves asynchronous signals to the program's own threads.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    try {
      for (; workers_ < count; ++workers_) {
        std::thread(&Pool::serve, this, workers_ + 1, started_.value()).detach();
      }
    } catch (const std::system_error&) {
      workers_ = count;  // The threads that exist take over the shards of those that do not.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  [[noreturn]] void serve(int thread, uint32_t seen) {
    pthread_setname_np(pthread_self(), "tenloom");
    while (true) {
      // A worker on the caller's core sleeps without spinning, so that it is woken on an idle core.
      if (sched_getcpu() != caller_cpu_.load(std::memory_order_relaxed))
        started_.spin_until_changed(seen, unfinished_);
      started_.sleep_until_changed(seen);
      seen = started_.value();
      work(thread);
    }
  }

  // A late worker must not read the job's plain fields until it has claimed a chunk: only then is
  // the caller sure to be waiting for it, and not setting up the next job.
  void work(int thread) {
    const int threads = threads_.load(std::memory_order_relaxed);
    if (thread >= threads) return;
    int64_t done = 0;
    for (int step = 0; step < threads; ++step) {
      Shard& shard = shards_[(thread + step) % threads];
      while (shard.unclaimed.load(std::memory_order_relaxed) > 0) {
        const int64_t left = shard.unclaimed.fetch_sub(1, std::memory_order_acquire);
        if (left <= 0) break;
        run_chunk(shard.end - left);
        ++done;
      }
    }
    if (done > 0 && unfinished_.fetch_sub(done, std::memory_order_acq_rel) == done) {
      finished_.raise();
    }
  }

  void run_chunk(int64_t chunk) {
    if (failed_.load(std::memory_order_relaxed)) return;
    // This is `extent_ * n / chunks_`, arranged so that the product cannot overflow.
    const auto boundary = [&](int64_t n) {
      return extent_ / chunks_ * n + extent_ % chunks_ * n / chunks_;
    };
    const ScratchScope scratch;
    const FloatMode as_caller(float_mode_);
    if (task_(closure_, boundary(chunk), boundary(chunk + 1)) == 0) return;
    std::exception_ptr failure = take_failure();
    if (!failed_.exchange(true)) failure_ = std::move(failure);
  }

  std::array<Shard, kMaxThreads> shards_;
  Signal started_;
  Signal finished_;
  alignas(64) std::atomic<int64_t> unfinished_{0};
  alignas(64) std::atomic<bool> busy_{false};
  int workers_ = 0;
  // In a forked child, OpenMP would wait for threads that do not exist there.
  const bool is_fork_ = began_as_fork();
  alignas(64) std::atomic<int> threads_{0};
  std::atomic<int> caller_cpu_{-1};
  std::atomic<bool> failed_{false};
  const OpenMp* open_mp_ = nullptr;
  ParallelTask task_ = nullptr;
  void* closure_ = nullptr;
  int64_t extent_ = 0;
  int64_t chunks_ = 0;
  femode_t float_mode_{};  // The caller's mode, in which every chunk runs.
  std::exception_ptr failure_;
};

// The pool is never destroyed, since its workers outlive `main`. A forked child has no workers, so
// it gets a new pool.
Pool& pool() {
  static Pool* instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new Pool; });
    return new Pool;
  }();
  return *instance;
}

}  // namespace

BorrowedThreads::BorrowedThreads(const OpenMp* open_mp)
    : outer_(std::exchange(borrowed, open_mp)) {}

BorrowedThreads::~BorrowedThreads() { borrowed = outer_; }

int32_t parallel_for(ParallelTask task, void* closure, int64_t extent,
                     int64_t cycles_each) noexcept {
  constexpr int64_t kCyclesPerChunk = 6000;
  constexpr int64_t kChunksPerThread = 8;
  if (extent <= 0) return 0;
  const int64_t grain = std::max<int64_t>(kCyclesPerChunk / std::max<int64_t>(cycles_each, 1), 1);
  const int64_t worthwhile_chunks = extent / grain;
  const int threads = static_cast<int>(std::min<int64_t>(num_threads(), worthwhile_chunks));
  if (threads <= 1 || !pool().try_acquire()) return task(closure, 0, extent);
  // A few expensive iterations get a chunk each. Otherwise all threads get equally many chunks.
  const int64_t max_chunks = threads * kChunksPerThread;
  const bool chunk_per_iteration = grain == 1 && extent <= max_chunks;
  const int64_t chunks =
      chunk_per_iteration ? extent : std::min(worthwhile_chunks, max_chunks) / threads * threads;
  return pool().run_and_release(task, closure, extent, chunks, threads);
}

}  // namespace tenloom
