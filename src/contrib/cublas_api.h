// The part of cuBLAS that Tenloom calls.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/shared_library.h"

// clang-format off
#define TENLOOM_CUBLAS_FUNCTIONS(X) \
  X(cublasCreate_v2, int(void**)) \
  X(cublasSetStream_v2, int(void*, void*)) \
  X(cublasGetStatusName, const char*(int)) \
  X(cublasGemmStridedBatchedEx, int(void*, int, int, int, int, int, const void*, const void*, int, int, int64_t, const void*, int, int, int64_t, const void*, void*, int, int, int64_t, int, int, int))

#define TENLOOM_CUBLAS_CONSTANTS(X) \
  X(kNoTranspose, CUBLAS_OP_N, 0) \
  X(kTransposed, CUBLAS_OP_T, 1) \
  X(kDefaultAlgorithm, CUBLAS_GEMM_DEFAULT, -1) \
  X(kReal32, CUDA_R_32F, 0) \
  X(kReal64, CUDA_R_64F, 1) \
  X(kReal16, CUDA_R_16F, 2) \
  X(kInteger8, CUDA_R_8I, 3) \
  X(kInteger32, CUDA_R_32I, 10) \
  X(kRealBFloat16, CUDA_R_16BF, 14) \
  X(kCompute32F, CUBLAS_COMPUTE_32F, 68) \
  X(kCompute64F, CUBLAS_COMPUTE_64F, 70) \
  X(kCompute32I, CUBLAS_COMPUTE_32I, 72)
// clang-format on

namespace tenloom::cublas {

TENLOOM_CUBLAS_CONSTANTS(TENLOOM_CONSTANT)

struct Api {
  gpu::SharedLibrary library{"TENLOOM_CUBLAS", {"libcublas.so.13", "libcublas.so.12"}};
  TENLOOM_CUBLAS_FUNCTIONS(TENLOOM_FUNCTION)
};

}  // namespace tenloom::cublas
