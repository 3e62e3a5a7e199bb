// Detects changes to the memory of constant arguments.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenloom::driver {

/// A hash of each block of memory. Once a large block has hashed the same twice, its pages are
/// watched for writes where the system allows, and it is hashed again only after a write.
std::vector<uint64_t> fingerprints(std::span<const std::span<const char>> blocks);

}  // namespace tenloom::driver
