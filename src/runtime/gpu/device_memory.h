// Blocks of a GPU's memory, and copies between any two devices.
#pragma once

#include <memory>

#include "tenloom/device.h"

namespace tenloom::gpu {

/// Never null, even for no bytes.
std::shared_ptr<void> allocate(Device device, int64_t bytes);

/// For the work of this thread's stream alone, which gets the block again later. To give memory
/// back to a driver waits for the device. If that work is being captured, the block is its graph's.
std::shared_ptr<void> allocate_scratch(Device device, int64_t bytes);

/// Of one shape and dtype. They may overlap.
void copy(const DLTensor& source, const DLTensor& target);

}  // namespace tenloom::gpu
