// The data types of tensors and scalars.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tenloom/dlpack.h"

namespace tenloom {

/// An element type: DLPack's (code, bits, lanes), with one more code for the compiler's exact
/// indices. That code, `is_index` and `kIndex` are not part of the public API.
struct DType {
  static constexpr uint8_t kIndexCode = 128;

  uint8_t code = kDLOpaqueHandle;
  uint8_t bits = 0;
  uint16_t lanes = 1;

  constexpr DType() = default;
  constexpr DType(int code, int bits, int lanes = 1)
      : code(static_cast<uint8_t>(code)),
        bits(static_cast<uint8_t>(bits)),
        lanes(static_cast<uint16_t>(lanes)) {}
  constexpr DType(DLDataType other) : DType(other.code, other.bits, other.lanes) {}
  constexpr operator DLDataType() const { return {code, bits, lanes}; }

  /// Reads names such as "float32", "uint8x4" and "bool".
  static DType parse(std::string_view name);
  std::string name() const;

  constexpr bool is_bool() const { return code == kDLBool; }
  constexpr bool is_index() const { return code == kIndexCode; }
  constexpr bool is_signed() const { return code == kDLInt || is_index(); }
  constexpr bool is_unsigned() const { return code == kDLUInt; }
  constexpr bool is_integer() const { return is_signed() || is_unsigned(); }
  constexpr bool is_float() const { return code == kDLFloat || code == kDLBfloat; }
  constexpr bool is_half() const { return is_float() && bits == 16; }
  constexpr bool is_vector() const { return lanes > 1; }

  constexpr DType with_lanes(int count) const { return {code, bits, count}; }
  constexpr DType element() const { return with_lanes(1); }
  constexpr int64_t bytes() const { return (int64_t{bits} * lanes + 7) / 8; }

  constexpr bool operator==(const DType&) const = default;
};

inline constexpr DType kBool{kDLBool, 8};
inline constexpr DType kInt8{kDLInt, 8};
inline constexpr DType kInt16{kDLInt, 16};
inline constexpr DType kInt32{kDLInt, 32};
inline constexpr DType kInt64{kDLInt, 64};
inline constexpr DType kUInt8{kDLUInt, 8};
inline constexpr DType kUInt16{kDLUInt, 16};
inline constexpr DType kUInt32{kDLUInt, 32};
inline constexpr DType kUInt64{kDLUInt, 64};
inline constexpr DType kFloat16{kDLFloat, 16};
inline constexpr DType kBFloat16{kDLBfloat, 16};
inline constexpr DType kFloat32{kDLFloat, 32};
inline constexpr DType kFloat64{kDLFloat, 64};
inline constexpr DType kHandle{kDLOpaqueHandle, 64};
inline constexpr DType kIndex{DType::kIndexCode, 64};

}  // namespace tenloom
