// Constants, and arithmetic on them.
#pragma once

#include <optional>

#include "ir/nodes.h"

namespace tenloom::ir {

/// Whether `dtype` is a float, an integer or a bool, or a vector of those.
inline bool is_numeric_dtype(DType dtype) {
  return dtype.is_float() || dtype.is_integer() || dtype.is_bool();
}

/// `value` converted as a cast would. A vector dtype gives a Broadcast.
Expr constant(DType dtype, int64_t value);
Expr float_constant(DType dtype, double value);

inline Expr index_constant(int64_t value) { return make<IntImm>(kIndex, value); }
inline Expr bool_constant(bool value) { return make<IntImm>(kBool, value ? 1 : 0); }

/// The least and the greatest finite value of a dtype.
Expr min_value(DType dtype);
Expr max_value(DType dtype);

/// The identity element of Add, Mul, Min, Max, And, Or or Xor.
Expr identity_of(BinaryOp op, DType dtype);

inline bool is_constant(const Expr& e) { return e.as<IntImm>() || e.as<FloatImm>(); }

/// The value of an IntImm, or of a Broadcast of one.
std::optional<int64_t> as_int(const Expr& e);

inline bool is_int(const Expr& e, int64_t value) { return as_int(e) == value; }

/// Constant folding. These return null unless the operands are constants and the result is defined.
Expr fold_binary(BinaryOp op, const Expr& a, const Expr& b);
Expr fold_cast(DType dtype, const Expr& value);

/// The encoding of a float16 or bfloat16 constant.
uint16_t half_bits(const FloatImm& value);

constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }

}  // namespace tenloom::ir
