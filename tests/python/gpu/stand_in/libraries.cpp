// Stand-ins for cuBLAS and cuDNN.
#include <array>
#include <cmath>
#include <cstdint>

#include "machine.h"

namespace {

struct Descriptor {
  std::vector<int> extents, strides, pads, gaps;
  int flag = 0;
  int groups = 1;

  template <class Number>
  Number& at(Number* data, std::array<int, 4> point) const {
    for (size_t d = 0; d < point.size(); ++d) data += static_cast<ptrdiff_t>(point[d]) * strides[d];
    return *data;
  }
};

template <class Use>
void for_each_point(const std::vector<int>& extents, const Use& use) {
  for (int n = 0; n < extents[0] * extents[1] * extents[2] * extents[3]; ++n) {
    use(std::array{n / extents[3] / extents[2] / extents[1],
                   n / extents[3] / extents[2] % extents[1], n / extents[3] % extents[2],
                   n % extents[3]});
  }
}

struct Handle {
  void* stream = nullptr;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)
extern "C" {

// Only for float32. The matrices are by columns.
int cublasCreate_v2(Handle** handle) {
  return !has_context() ? kInvalidValue : give(handle, new Handle());
}
int cublasSetStream_v2(Handle* handle, void* stream) { return give(&handle->stream, stream); }
const char* cublasGetStatusName(int) { return "CUBLAS_STATUS_INVALID_VALUE"; }
int cublasGemmStridedBatchedEx(Handle* handle, int turns_a, int turns_b, int m, int n, int k,
                               const float* alpha, const float* a, int a_type, int lda,
                               int64_t a_step, const float* b, int, int ldb, int64_t b_step,
                               const float* beta, float* c, int, int ldc, int64_t c_step, int count,
                               int, int) {
  if (a_type != 0 || *beta != 0 || lda < (turns_a ? k : m) || ldb < (turns_b ? n : k) || ldc < m)
    return kInvalidValue;
  for_each_point({count, n, m, 1}, [&](std::array<int, 4> point) {
    const auto [batch, j, i, unused] = point;
    float sum = 0;
    for (int s = 0; s < k; ++s)
      sum += a[batch * a_step + (turns_a ? s + i * lda : i + s * lda)] *
             b[batch * b_step + (turns_b ? j + s * ldb : s + j * ldb)];
    c[batch * c_step + (i + j * ldc)] = *alpha * sum;
  });
  return note("gemm", handle->stream);
}

// Only for float32, in two dimensions.
int cudnnCreate(Handle** handle) { return cublasCreate_v2(handle); }
int cudnnSetStream(Handle* handle, void* stream) { return give(&handle->stream, stream); }
const char* cudnnGetErrorString(int) { return "CUDNN_STATUS_BAD_PARAM"; }
int cudnnCreateTensorDescriptor(Descriptor** d) { return give(d, new Descriptor()); }
int cudnnCreateFilterDescriptor(Descriptor** d) { return give(d, new Descriptor()); }
int cudnnCreateConvolutionDescriptor(Descriptor** d) { return give(d, new Descriptor()); }
int cudnnDestroyTensorDescriptor(Descriptor* d) { return drop(d); }
int cudnnDestroyFilterDescriptor(Descriptor* d) { return drop(d); }
int cudnnDestroyConvolutionDescriptor(Descriptor* d) { return drop(d); }
int cudnnSetTensorNdDescriptor(Descriptor* d, int type, int rank, const int* extents,
                               const int* strides) {
  return type != 0 || rank != 4
             ? kInvalidValue
             : give(d, {{extents, extents + rank}, {strides, strides + rank}, {}, {}});
}
int cudnnSetFilterNdDescriptor(Descriptor* d, int type, int format, int rank, const int* n) {
  const std::array strides = format == 0 ? std::array{n[1] * n[2] * n[3], n[2] * n[3], n[3], 1}
                                         : std::array{n[1] * n[2] * n[3], 1, n[3] * n[1], n[1]};
  return cudnnSetTensorNdDescriptor(d, type, rank, n, strides.data());
}
int cudnnSetConvolutionNdDescriptor(Descriptor* d, int rank, const int* pads, const int* strides,
                                    const int* gaps, int mode, int) {
  return give(d, {{}, {strides, strides + rank}, {pads, pads + rank}, {gaps, gaps + rank}, mode});
}
int cudnnSetConvolutionGroupCount(Descriptor* d, int groups) { return give(&d->groups, groups); }
int cudnnSetConvolutionMathType(Descriptor*, int) { return 0; }
int cudnnGetConvolutionForwardAlgorithm_v7(Handle*, void*, void*, void*, void*, int, int* count,
                                           std::array<int, 12>* choices) {
  choices[0] = {5, kInvalidValue};
  choices[1] = {6, 0};
  return give(count, 2);
}
int cudnnGetConvolutionForwardWorkspaceSize(Handle*, void*, void*, void*, void*, int algorithm,
                                            size_t* bytes) {
  return give(bytes, size_t{100} * algorithm);
}
int cudnnConvolutionForward(Handle* handle, const float* alpha, Descriptor* in, const float* x,
                            Descriptor* filters, const float* w, Descriptor* how, int algorithm,
                            char* workspace, size_t bytes, const float*, Descriptor* out,
                            float* y) {
  if (!is_allocated(workspace, bytes) || bytes != size_t{100} * algorithm) return kInvalidValue;
  const std::vector<int>& window = filters->extents;
  for_each_point(out->extents, [&](std::array<int, 4> o) {
    float sum = 0;
    for_each_point({1, window[1], window[2], window[3]}, [&](std::array<int, 4> k) {
      std::array at{o[0], o[1] / (window[0] / how->groups) * window[1] + k[1], 0, 0};
      for (size_t d = 2; d < 4; ++d) {
        at[d] = o[d] * how->strides[d - 2] - how->pads[d - 2] +
                (how->flag == 1 ? k[d] : window[d] - 1 - k[d]) * how->gaps[d - 2];
        if (at[d] < 0 || at[d] >= in->extents[d]) return;
      }
      sum += in->at(x, at) * filters->at(w, {o[1], k[1], k[2], k[3]});
    });
    out->at(y, o) = *alpha * sum;
  });
  return note("convolve" + std::to_string(algorithm), handle->stream);
}
int cudnnSoftmaxForward(Handle* handle, int algorithm, int mode, const float*, Descriptor* in,
                        const float* x, const float*, Descriptor* out, float* y) {
  if (mode != 1) return kInvalidValue;
  for_each_point(in->extents, [&](std::array<int, 4> point) {
    float sum = 0;
    for (int c = 0; c < in->extents[1]; ++c)
      sum += std::exp(in->at(x, {point[0], c, point[2], point[3]}) - in->at(x, point));
    out->at(y, point) = algorithm == 2 ? -std::log(sum) : 1 / sum;
  });
  return note("softmax", handle->stream);
}
}
// NOLINTEND(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)
