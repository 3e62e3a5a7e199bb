// A function for a GPU, as code for the host and kernels for the device.
#pragma once

#include "lower/gpu/kernel.h"

namespace tenloom::lower {

/// Lowered. Its body is inside loops over its blocks and threads, and has no vectors.
struct DeviceFunction {
  ir::PrimFuncRef func;  // Its parameters are buffers, indices and int64s.
  ir::Loops blocks, threads;
  BufferSet aliased;  // Other threads may change these between two barriers.
  bool has_small_indices = false;
  std::optional<int64_t> resident_blocks;  // As in GpuKernel.
};

/// Adds each outermost bound loop to `kernels`, and leaves its launch in its place. Throws a
/// ScheduleError if its memory is written anywhere else.
ir::PrimFuncRef split_kernels(const ir::PrimFuncRef& func, const ir::Gpu& gpu,
                              std::vector<DeviceFunction>& kernels);

}  // namespace tenloom::lower
