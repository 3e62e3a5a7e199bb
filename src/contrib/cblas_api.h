// The part of CBLAS that Tenloom calls.
#pragma once

#include <cstdint>

#include "runtime/gpu/shared_library.h"

// clang-format off
#define TENLOOM_CBLAS_FUNCTIONS(X) \
  X(cblas_sgemm, tenloom::cblas::Gemm<int32_t, float>) \
  X(cblas_dgemm, tenloom::cblas::Gemm<int32_t, double>)

#define TENLOOM_CBLAS_CONSTANTS(X) \
  X(kRowMajor, CblasRowMajor, 101) \
  X(kNoTranspose, CblasNoTrans, 111) \
  X(kTransposed, CblasTrans, 112)
// clang-format on

namespace tenloom::cblas {

TENLOOM_CBLAS_CONSTANTS(TENLOOM_CONSTANT)

/// The type of sgemm and dgemm. `Size` is a parameter because some builds take 64-bit sizes.
template <class Size, class Real>
using Gemm = void(int, int, int, Size, Size, Size, Real, const Real*, Size, const Real*, Size, Real,
                  Real*, Size);

}  // namespace tenloom::cblas
