// The number of threads that kernels run on.
#pragma once

namespace tenloom {

/// How many threads a kernel may use, its caller included.
int num_threads();

/// Sets that number. Zero restores the default: the first of TENLOOM_NUM_THREADS, TVM_NUM_THREADS
/// and OMP_NUM_THREADS that is set, or else the CPUs that affinity and the cgroup's quota allow.
void set_num_threads(int count);

}  // namespace tenloom
