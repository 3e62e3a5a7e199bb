// A library's GPU kernels as data, and the conventions by which its host code calls them.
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
/// The host's code calls this in the same way, to read the device's memory. It takes a block of
/// memory, an offset and a count of up to eight bytes, and returns those bytes as an integer.
inline constexpr std::string_view kFetch = "tenloom.fetch_bytes";
/// The size of the widest vector access. Generated code may assume that each tensor is aligned to
/// it.
inline constexpr int64_t kVectorBytes = 16;

using Dimensions = std::array<int64_t, 3>;

struct DeviceCode {
  /// An error that a kernel can report. For an IndexError, the message names only the axis and the
  /// buffer, and the runtime adds the index and the extent.
  struct Fault {
    ErrorKind kind = ErrorKind::kRuntime;
    std::string message;
  };

  /// One kernel. If it has faults, its last argument points to three int64s in which it reports
  /// one: the fault's number, counted from 1, an index and an extent.
  struct Entry {
    std::string name;
    Dimensions threads{};
    int64_t shared_bytes = 0;  // Dynamic shared memory, beyond what its code declares.
    std::vector<Fault> faults;
  };

  DLDeviceType type = kDLCPU;
  /// The first image that the device accepts is used: a cubin and then PTX, AMD's code object, or
  /// OpenCL's source.
  std::vector<std::string> images;
  std::vector<Entry> kernels;

  void write(ByteWriter& out) const;
  static DeviceCode read(ByteReader& in, uint32_t abi_version);
};

}  // namespace tenloom::gpu
