// Allocates blocks of a GPU's memory, and copies tensors between any two devices.
#pragma once

#include <memory>

#include "tenloom/device.h"

namespace tenloom::gpu {

/// The block is never null, even for zero bytes.
std::shared_ptr<void> allocate(Device device, int64_t bytes);

/// A block that only the work of this thread's stream may use. It goes back to a pool for that
/// stream, since freeing memory would wait for the device. If the stream is being captured, the
/// graph owns the block.
std::shared_ptr<void> allocate_scratch(Device device, int64_t bytes);

/// Copies between two tensors of the same shape and dtype, which may overlap.
void copy(const DLTensor& source, const DLTensor& target);

}  // namespace tenloom::gpu
