// The checksum of stored weights. The runtime links to no library but C++'s own, so that it builds
// for any target with a bare cross compiler, and so it cannot call the compiler's xxHash.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace tenloom {

/// Fletcher's checksum over words of 32 bits, with each part padded with zeros to whole words. The
/// first sum starts at one, as Adler's does, so that data of all zeros does not give zero.
uint64_t fletcher64(std::initializer_list<std::string_view> parts);

}  // namespace tenloom
