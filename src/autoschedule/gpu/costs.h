// The cost model for GPUs: it estimates a kernel's cycles from the work of each of its threads.
#pragma once

#include <vector>

#include "ir/gpu.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

// These limits of a multiprocessor come from the tables of compute capabilities in CUDA's
// programming guide.

/// The warp schedulers of a multiprocessor, each of which issues one instruction in a cycle.
inline constexpr double kSchedulers = 4;
/// A line of the first-level cache, which serves one in each cycle. Shared memory is the same
/// hardware, and a line covers each of its 32 banks once. So this is also the width of a swizzled
/// tile (`ring.h`), which the descriptors of `wgmma` rely on.
inline constexpr int64_t kCacheLineBytes = 128;
inline constexpr double kMaxResidentThreads = 2048;
inline constexpr double kMaxResidentBlocks = 32;

// These are round figures for an H100. With them, the estimates of large maps, reductions and
// products are within a tenth of that GPU's times. The rates are in bytes per cycle for one
// multiprocessor.
inline constexpr double kMemoryRate = 14;  // From device memory, while all multiprocessors read.
inline constexpr double kFetchRate = 40;   // From the second-level cache.
inline constexpr double kLoadCycles = 800;
inline constexpr double kBarrierCycles = 100;
inline constexpr double kLaunchCycles = 3500;

/// What one thread executes.
struct ThreadWork {
  double instructions = 0;
  double lines = 0;         // The lines of cache or shared memory that its whole warp accesses.
  double stall_cycles = 0;  // The cycles for which it waits at loads and barriers.

  ThreadWork& operator+=(const ThreadWork& more);
  /// The work of `runs` repetitions. A few have their loads in flight together, so their stalls
  /// overlap.
  ThreadWork repeated(double runs) const;
};

/// The cost of a stage's memory accesses, from their strides along two of its loops. A thread's
/// vector runs along the loop `along`. Either loop may be null.
class AccessCosts {
 public:
  AccessCosts(const schedule::Nest& stage, const ir::VarRef& along, const ir::VarRef& across);

  /// The work of one run of `width` points of the loop `along`. A warp has `threads_along` adjacent
  /// runs at each of `threads_across` points of the loop `across`.
  ThreadWork of_run(int64_t width, int64_t threads_along, int64_t threads_across) const;

 private:
  /// An access's element size and its strides along the two loops, all in bytes.
  struct Strides {
    double element, along, across;
  };

  double operations_;
  std::vector<Strides> accesses_;
};

/// The work of a cross-thread reduction among `threads_per_output` threads. `along_x` says that
/// they are consecutive in threadIdx.x, which allows warp shuffles.
ThreadWork exchange_work(int64_t threads_per_output, bool along_x, const ir::Gpu& gpu);

/// The bytes of shared memory that such a reduction needs for one output of `stage`.
double exchange_bytes(const schedule::Nest& stage, int64_t threads_per_output, bool along_x,
                      const ir::Gpu& gpu);

/// The bytes that the stages must read from or write to device memory. The buffers `on_chip` do not
/// count.
double traffic_of(const std::vector<schedule::Nest>& stages, const ir::Buffers& on_chip = {});

/// One launch of a kernel, as the cost model sees it.
struct Launch {
  double blocks = 0;
  int64_t threads = 0;  // Per block.
  ThreadWork work = {};
  double traffic = 0;       // In bytes, for the whole grid.
  double shared_bytes = 0;  // Per block.

  double cycles(const ir::Gpu& gpu) const;
};

}  // namespace tenloom::autoschedule
