#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenloom::driver {

/// Hashes that keep up with memory, on all threads, to tell whether bytes have changed.
std::vector<uint64_t> fingerprints(std::span<const std::span<const char>> blocks);

}  // namespace tenloom::driver
