// A library's code for a GPU, as data.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/bytes.h"
#include "tenloom/device.h"
#include "tenloom/error.h"

namespace tenloom::gpu {

/// The host's code calls this as if it were a global function. It takes a kernel's number, the
/// three counts of blocks, and the kernel's arguments.
inline constexpr std::string_view kLaunch = "tenloom.launch";
/// Likewise. It takes a block, an offset and up to eight bytes, which it gives as an integer.
inline constexpr std::string_view kFetch = "tenloom.fetch_bytes";
/// Generated code may assume it of each tensor.
inline constexpr int64_t kVectorBytes = 16;

using Dimensions = std::array<int64_t, 3>;

struct DeviceCode {
  /// For an IndexError, the message is the place alone.
  struct Fault {
    ErrorKind kind = ErrorKind::kRuntime;
    std::string message;
  };

  /// One with faults has a last argument of three words: a fault's number from 1, an index and an
  /// extent.
  struct Entry {
    std::string name;
    Dimensions threads{};
    int64_t shared_bytes = 0;  // Beside those that its code declares.
    std::vector<Fault> faults;
  };

  DLDeviceType type = kDLCPU;
  /// The first that the device accepts is used: a cubin and then PTX, AMD's code object, or
  /// OpenCL's source.
  std::vector<std::string> images;
  std::vector<Entry> kernels;

  void write(ByteWriter& out) const;
  static DeviceCode read(ByteReader& in, uint32_t abi_version);
};

}  // namespace tenloom::gpu
