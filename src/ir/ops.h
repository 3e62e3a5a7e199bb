// The operators of Binary and the intrinsics of Call, each in one table.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tenloom/dtype.h"

namespace tenloom::ir {

enum class BinaryOp : uint8_t {
  kAdd,  // Integer data wraps. Indices are exact.
  kSub,
  kMul,
  kDiv,  // Rounds integers toward zero. Any integer division by zero gives zero.
  kMod,
  kFloorDiv,
  kFloorMod,
  kMin,  // Propagates NaN, as does kMax.
  kMax,
  kAnd,  // Logical on bool, bitwise on integers. Both sides are evaluated.
  kOr,
  kXor,
  kShiftLeft,  // A count that is negative or too large shifts every bit out.
  kShiftRight,
  kEq,
  kNe,  // True if either side is NaN.
  kLt,
  kLe,
};

struct BinaryInfo {
  std::string_view name;
  std::string_view symbol;  // Python's operator, or else the name of the function in script.
  int precedence;           // As in Python; zero for a function.
};

std::span<const BinaryInfo> table_of(BinaryOp /*unused*/);

/// Whether `op` is associative and commutative, up to rounding.
constexpr bool is_order_free(BinaryOp op) {
  using enum BinaryOp;
  return op == kAdd || op == kMul || op == kMin || op == kMax || op == kAnd || op == kOr ||
         op == kXor;
}
constexpr bool is_comparison(BinaryOp op) { return op >= BinaryOp::kEq; }

enum class Intrinsic : uint8_t {
  kIfThenElse,  // (condition, a, b): evaluates only the side that it takes.
  kSelect,      // (condition, a, b): may evaluate both sides.
  kNot,
  kReinterpret,
  kCheckIndex,    // (index, extent, active, place): the index, or an IndexError where active.
  kAnyLane,       // Whether any lane of a vector of bools is true.
  kCallPacked,    // (name, args...): calls a function of the global registry.
  kCallExtern,    // (name, args...): calls a C function.
  kCallFunction,  // (name, args...): calls a function of the same module. Buffers go as addresses.
  kTensorView,    // (address, extents..., strides...): a tensor, as an argument of kCallPacked.
  kStride,        // (address, axis): the stride of that axis of its buffer, in elements.
  kPrefetch,      // (address): starts to load its cache line. It may point anywhere.
  kThreadCount,   // (): how many threads a parallel loop may have now.
  kMulAdd,        // (a, b, c): a * b + c, rounded once or twice.
  kPack,          // (elements...): the int32 that holds four bytes or two int16s, the first lowest.
  kDot,           // (sum, a, b, like_a, like_b): the sum plus the products of the elements that two
                  // int32s hold. The last two describe the elements: see `dot` in ir/dots.h.
  kPopcount,
  kAbs,
  // From here on, floats in and floats out.
  kFloor,
  kCeil,
  kTrunc,
  kRound,  // Ties go to even.
  kSqrt,
  kCopySign,
  kRsqrt,
  kSigmoid,
  // From here on, named as in C's math library.
  kExp,
  kExp2,
  kExp10,
  kExpm1,
  kLog,
  kLog2,
  kLog10,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kPow,
  kFmod,
  kAtan2,
  kHypot,
  kNextAfter,
};

struct IntrinsicInfo {
  std::string_view name;
  int arity;  // -1 for one or more.
};

std::span<const IntrinsicInfo> table_of(Intrinsic /*unused*/);

constexpr bool calls_out(Intrinsic op) {
  return op >= Intrinsic::kCallPacked && op <= Intrinsic::kCallFunction;
}
/// Whether `call` can build the intrinsic, and infer its dtype from its arguments.
constexpr bool is_operator(Intrinsic op) {
  return op <= Intrinsic::kNot || op == Intrinsic::kAnyLane || op >= Intrinsic::kMulAdd;
}
constexpr bool is_float_function(Intrinsic op) { return op >= Intrinsic::kFloor; }
constexpr bool is_libm_function(Intrinsic op) { return op >= Intrinsic::kExp; }

/// Whether lowering expands the function into arithmetic, instead of a libm call for each lane.
bool has_vector_form(Intrinsic op, DType dtype);

enum class AxisKind : uint8_t { kSpatial, kReduce, kOrdered, kOpaque };
/// A loop of kind kThread names its thread in the attribute kThreadTag.
enum class LoopKind : uint8_t { kSerial, kParallel, kVectorized, kUnrolled, kThread };

struct Named {
  std::string_view name;
};

std::span<const Named> table_of(AxisKind /*unused*/);
std::span<const Named> table_of(LoopKind /*unused*/);

template <class Enum>
const auto& info(Enum value) {
  return table_of(value)[static_cast<size_t>(value)];
}

[[noreturn]] void throw_unknown_name(std::string_view name);

template <class Enum>
Enum enum_named(std::string_view name) {
  const auto table = table_of(Enum{});
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i].name == name) return static_cast<Enum>(i);
  }
  throw_unknown_name(name);
}

}  // namespace tenloom::ir
