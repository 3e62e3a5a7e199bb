#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenloom::driver {

/// A hash of each block, to tell whether its bytes have changed. A large one that has kept its
/// bytes is watched from then on, where the system can, and is read again only after a write.
std::vector<uint64_t> fingerprints(std::span<const std::span<const char>> blocks);

}  // namespace tenloom::driver
