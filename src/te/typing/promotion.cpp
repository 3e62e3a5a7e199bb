// The type promotion rules of NumPy 2, PyTorch and JAX.
#include "te/typing/promotion.h"

#include <algorithm>

#include "ir/build.h"

namespace tenloom::te {
namespace {

/// The narrowest dtype that has the values of both, or float64 where none has.
DType holding_both(DType a, DType b) {
  if (kind_of(a) < kind_of(b)) std::swap(a, b);
  if (a == b || b.is_bool()) return a;
  if (b.is_float()) return ir::promote(a, b);
  if (a.is_float()) {
    if (b.bits <= 8) return a;
    return ir::promote(a, b.bits == 16 ? kFloat32 : kFloat64);
  }
  if (a.is_unsigned() == b.is_unsigned()) return a.bits > b.bits ? a : b;
  if (a.is_unsigned()) std::swap(a, b);
  if (a.bits > b.bits) return a;
  return b.bits == 64 ? kFloat64 : DType(kDLInt, 2 * b.bits);
}

}  // namespace

DType Promotion::default_like(DType dtype) const {
  if (dtype.is_float()) return default_float;
  return dtype.is_integer() ? default_int : kBool;
}

DType Promotion::join(DType a, DType b) const {
  if (a.is_vector() || b.is_vector()) return ir::promote(a, b);
  if (library != Library::kNumPy && a.is_float() != b.is_float()) return a.is_float() ? a : b;
  const DType joined = holding_both(a, b);
  // Without `jax_enable_x64`, only a formula's own `astype` gives 64 bits.
  if (joined != a && joined != b && joined.bits > default_int.bits)
    return {joined.code, default_int.bits};
  return joined;
}

DType Promotion::inexact(const std::vector<DType>& dtypes) const {
  if (library == Library::kPyTorch) return default_float;
  DType joined = library == Library::kNumPy ? kFloat16 : kBool;
  for (const DType dtype : dtypes) joined = join(joined, dtype);
  return library == Library::kNumPy ? joined : quotient(joined);
}

DType Promotion::quotient(DType dtype) const {
  return library == Library::kJax && dtype.bits != 64 ? kFloat32 : default_float;
}

DType Promotion::total(DType dtype) const {
  if (library == Library::kPyTorch) return kInt64;
  return {dtype.is_unsigned() ? kDLUInt : kDLInt, std::max(dtype.bits, default_int.bits)};
}

DType Promotion::running_total(DType dtype) const {
  return library == Library::kJax && !dtype.is_bool() ? dtype : total(dtype);
}

}  // namespace tenloom::te
