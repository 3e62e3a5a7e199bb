// The cycles of a kernel on a GPU, from what each of its threads does.
#pragma once

#include <vector>

#include "ir/gpu.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

// From the compute capabilities in CUDA's programming guide. Each of a processor's schedulers
// starts an instruction in each cycle, and its first-level cache serves one line.
inline constexpr double kSchedulers = 4;
inline constexpr int64_t kCacheLineBytes = 128;

// Estimates for an H100, which no timing has checked. The rates are bytes in a cycle for a
// processor.
inline constexpr double kMemoryRate = 14;  // While all of them read.
inline constexpr double kFetchRate = 40;   // From the second-level cache.
inline constexpr double kLoadCycles = 800;
inline constexpr double kBarrierCycles = 100;
inline constexpr double kLaunchCycles = 3500;

struct ThreadWork {
  double instructions = 0;
  double lines = 0;    // Of the first-level cache or shared memory, for its whole warp.
  double waiting = 0;  // The cycles for which it stands at loads and barriers.

  ThreadWork& operator+=(const ThreadWork& more);
  /// For so many runs, of which a few have their loads in flight together.
  ThreadWork repeated(double runs) const;
};

/// How a stage touches memory along two of its loops, either of which may be null.
class AccessCosts {
 public:
  AccessCosts(const schedule::Nest& stage, const ir::VarRef& along, const ir::VarRef& across);

  /// For a run of `width` points along the first loop, where a warp has `threads_along` such runs
  /// side by side at each of `threads_across` points of the second.
  ThreadWork of_run(int64_t width, int64_t threads_along, int64_t threads_across) const;

 private:
  /// In bytes.
  struct Strides {
    double element, along, across;
  };

  double operations_;
  std::vector<Strides> accesses_;
};

/// What it takes for `sharers` threads to combine their sums. `are_neighbours` if they lie along x.
ThreadWork exchange_work(int64_t sharers, bool are_neighbours, const ir::Gpu& gpu);

/// The shared memory through which those threads combine one output of `stage`.
double exchange_bytes(const schedule::Nest& stage, int64_t sharers, bool are_neighbours,
                      const ir::Gpu& gpu);

/// The bytes that the stages must bring from memory or leave there, apart from `on_chip`.
double traffic_of(const std::vector<schedule::Nest>& stages, const ir::Buffers& on_chip = {});

struct Launch {
  double blocks = 0;
  int64_t threads = 0;  // Of a block.
  ThreadWork work = {};
  double traffic = 0;
  double shared_bytes = 0;  // Of a block.

  double cycles(const ir::Gpu& gpu) const;
};

}  // namespace tenloom::autoschedule
