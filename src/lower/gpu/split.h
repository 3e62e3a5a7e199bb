// Splits a function for a GPU into code for the host and kernels for the device.
//
//     for b in blockIdx.x(n):          host:     launch(0, (n, 1, 1), A, B)
//       for t in threadIdx.x(64):  ->  kernel 0: B[b, t] = A[b, t]
//         B[b, t] = A[b, t]
#pragma once

#include "lower/gpu/kernel.h"

namespace tenloom::lower {

/// A lowered kernel. Its body is inside loops over its blocks and threads, and has no vectors.
struct DeviceFunction {
  ir::PrimFuncRef func;  // Its parameters are buffers, indices and int64s.
  ir::Loops blocks, threads;
  BufferSet aliased;  // The parameters that other threads may write, which cannot be `restrict`.
  bool has_small_indices = false;          // Whether all its indices provably fit 32 bits.
  std::optional<int64_t> resident_blocks;  // As in GpuKernel.
};

/// Adds each outermost bound loop to `kernels`, and leaves a launch in its place. Throws a
/// ScheduleError if the device's memory is written anywhere else.
ir::PrimFuncRef split_kernels(const ir::PrimFuncRef& func, const ir::Gpu& gpu,
                              std::vector<DeviceFunction>& kernels);

}  // namespace tenloom::lower
