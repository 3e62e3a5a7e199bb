// Copies between any two layouts on one device, by a kernel that needs no compiler of Tenloom's.
#pragma once

#include "tenloom/device.h"

namespace tenloom::gpu {

/// They have one shape and dtype, have elements, and do not overlap.
void copy_strided(const DLTensor& source, const DLTensor& target);

}  // namespace tenloom::gpu
