// The thread pool that runs the parallel loops of generated code.
#pragma once

#include <cstdint>

namespace tenloom {

inline constexpr int kMaxThreads = 256;

/// Runs the iterations from `begin` up to `end`. Returns 0, or records a failure and returns -1.
using ParallelTask = int32_t (*)(void* closure, int64_t begin, int64_t end);

/// Shares the iterations from 0 up to `extent` between the caller and the workers. If one fails,
/// the rest are skipped and its failure becomes the caller's. The caller runs them all if they
/// are too little work, or while the pool is busy with an enclosing loop or another caller's.
int32_t parallel_for(ParallelTask task, void* closure, int64_t extent,
                     int64_t cycles_each) noexcept;

/// The entry points of an OpenMP runtime that another library has loaded.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int (*max_threads)() = nullptr;
};

/// Within this scope, this thread's parallel loops run on the threads of `open_mp`, unless that is
/// null or has too few. OpenMP's workers spin for a long time after each of their own loops, so
/// they would leave no core for the pool's workers.
class BorrowedThreads {
 public:
  explicit BorrowedThreads(const OpenMp* open_mp);
  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;
  ~BorrowedThreads();

 private:
  const OpenMp* outer_;
};

}  // namespace tenloom
