// What a kernel expects of its arguments, as data.
//
// Generated code sees a call as an array of 64-bit slots: one for each parameter (a tensor's
// address, or a scalar widened to int64 or double), then the symbolic sizes, then values that the
// kernel derives from those. A returned scalar overwrites the first derived slot.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/bytes.h"
#include "tenloom/dtype.h"
#include "tenloom/error.h"

namespace tenloom {

/// An extent that must equal `scale * slots[slot] + offset`.
struct Dimension {
  static constexpr int32_t kConstant = -1;

  int32_t slot = kConstant;
  int64_t scale = 1;
  int64_t offset = 0;
  std::string text;  // The extent as error messages print it.
};

struct Parameter {
  std::string name;
  DType dtype;
  bool is_tensor = false;
  bool is_read = false;  // Whether its values from before the call may matter.
  bool is_written = false;
  std::vector<Dimension> shape;
};

/// The call is refused if the derived value in `slot` is zero.
struct Precondition {
  int32_t slot = 0;
  ErrorKind kind = ErrorKind::kValue;
  std::string message;
};

struct Signature {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<std::string> sizes;
  int32_t derived_count = 0;
  std::vector<Precondition> preconditions;
  DType result;                  // DType() if it returns nothing.
  DLDeviceType device = kDLCPU;  // Where its tensors are. Stored once for a whole library.

  size_t first_derived() const { return parameters.size() + sizes.size(); }
  size_t slot_count() const { return first_derived() + std::max(derived_count, 1); }

  void write(ByteWriter& out) const;
  static Signature read(ByteReader& in, uint32_t abi_version);
};

}  // namespace tenloom
