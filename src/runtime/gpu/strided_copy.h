// Copies between any two layouts on one device, by a kernel that needs no compiler of Tenloom's.
#pragma once

#include "tenloom/device.h"

namespace tenloom::gpu {

/// The tensors must have the same shape and dtype, must not be empty, and must not overlap.
void copy_strided(const DLTensor& source, const DLTensor& target);

}  // namespace tenloom::gpu
