// The dtypes that NumPy 2, PyTorch and JAX give their results. TVM's are those of `ir/build.h`.
#pragma once

#include <vector>

#include "tenloom/dtype.h"

namespace tenloom::te {

enum class Library : uint8_t { kNumPy, kPyTorch, kJax };

/// Bools are below integers, which are below floats.
constexpr int kind_of(DType dtype) { return dtype.is_float() ? 2 : int{dtype.is_integer()}; }

struct Promotion {
  Library library = Library::kNumPy;
  /// What Python's numbers become where no array decides.
  DType default_int = kInt64;
  DType default_float = kFloat64;

  /// Whether `uint8 + 300` wraps, or is an error.
  bool wraps_numbers() const { return library != Library::kNumPy; }
  /// Whether a scalar of NumPy's keeps its dtype, or counts as one of Python's numbers.
  bool types_numpy_scalars() const { return library != Library::kPyTorch; }
  /// Whether an array of rank 0 is promoted to the dtype of higher-rank arrays of its kind.
  bool demotes_rank_zero() const { return library == Library::kPyTorch; }
  /// Whether `ints * 0.5` is weakly typed, and so takes the dtype of other floats as 0.5 does.
  bool has_weak_arrays() const { return library == Library::kJax; }
  /// Whether `a += 1` changes the array.
  bool updates_in_place() const { return library != Library::kJax; }

  /// The default dtype of the same kind as `dtype`.
  DType default_like(DType dtype) const;
  /// The result of an operator on two arrays.
  DType join(DType a, DType b) const;
  /// The result of a function such as `exp` or `atan2`, on arrays that hold no floats.
  DType inexact(const std::vector<DType>& dtypes) const;
  /// The result of `/` and `mean`, on arrays that hold no floats.
  DType quotient(DType dtype) const;
  /// The result of a sum or a product of integers or bools.
  DType total(DType dtype) const;
  /// As `total`, for `cumsum` and `cumprod`.
  DType running_total(DType dtype) const;
};

}  // namespace tenloom::te
