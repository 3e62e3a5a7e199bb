// The part of cuDNN that Tenloom calls.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/shared_library.h"

// clang-format off
#define TENLOOM_CUDNN_FUNCTIONS(X) \
  X(cudnnCreate, int(void**)) \
  X(cudnnSetStream, int(void*, void*)) \
  X(cudnnGetErrorString, const char*(int)) \
  X(cudnnCreateTensorDescriptor, int(void**)) \
  X(cudnnDestroyTensorDescriptor, int(void*)) \
  X(cudnnSetTensorNdDescriptor, int(void*, int, int, const int*, const int*)) \
  X(cudnnCreateFilterDescriptor, int(void**)) \
  X(cudnnDestroyFilterDescriptor, int(void*)) \
  X(cudnnSetFilterNdDescriptor, int(void*, int, int, int, const int*)) \
  X(cudnnCreateConvolutionDescriptor, int(void**)) \
  X(cudnnDestroyConvolutionDescriptor, int(void*)) \
  X(cudnnSetConvolutionNdDescriptor, int(void*, int, const int*, const int*, const int*, int, int)) \
  X(cudnnSetConvolutionGroupCount, int(void*, int)) \
  X(cudnnSetConvolutionMathType, int(void*, int)) \
  X(cudnnGetConvolutionForwardAlgorithm_v7, int(void*, void*, void*, void*, void*, int, int*, tenloom::cudnn::Choice*)) \
  X(cudnnGetConvolutionForwardWorkspaceSize, int(void*, void*, void*, void*, void*, int, size_t*)) \
  X(cudnnConvolutionForward, int(void*, const void*, void*, const void*, void*, const void*, void*, int, void*, size_t, const void*, void*, void*)) \
  X(cudnnSoftmaxForward, int(void*, int, int, const void*, void*, const void*, const void*, void*, void*))

#define TENLOOM_CUDNN_CONSTANTS(X) \
  X(kReal32, CUDNN_DATA_FLOAT, 0) \
  X(kReal64, CUDNN_DATA_DOUBLE, 1) \
  X(kReal16, CUDNN_DATA_HALF, 2) \
  X(kRealBFloat16, CUDNN_DATA_BFLOAT16, 9) \
  X(kChannelsLast, CUDNN_TENSOR_NHWC, 1) \
  X(kTensorCores, CUDNN_TENSOR_OP_MATH, 1) \
  X(kPlainMath, CUDNN_FMA_MATH, 3) \
  X(kAlgorithmCount, CUDNN_CONVOLUTION_FWD_ALGO_COUNT, 8) \
  X(kAccurate, CUDNN_SOFTMAX_ACCURATE, 1) \
  X(kLogarithm, CUDNN_SOFTMAX_LOG, 2) \
  X(kAlongChannels, CUDNN_SOFTMAX_MODE_CHANNEL, 1)
// clang-format on

namespace tenloom::cudnn {

/// The layout of cuDNN's cudnnConvolutionFwdAlgoPerf_t.
struct Choice {
  int algorithm;
  int status;
  float time;
  size_t memory;
  int determinism;
  int math;
  int reserved[3];  // NOLINT(modernize-avoid-c-arrays)
};

TENLOOM_CUDNN_CONSTANTS(TENLOOM_CONSTANT)

struct Api {
  gpu::SharedLibrary library{"TENLOOM_CUDNN", {"libcudnn.so.9", "libcudnn.so.8"}};
  TENLOOM_CUDNN_FUNCTIONS(TENLOOM_FUNCTION)
};

}  // namespace tenloom::cudnn
