// Matrix products on cuBLAS, which is loaded when the first of them runs.
#include <algorithm>

#include "contrib/cublas_api.h"
#include "contrib/cuda_library.h"
#include "contrib/product.h"

namespace tenloom::contrib {
namespace {

const cublas::Api& blas() { return gpu::api<cublas::Api>(); }

void check(int status) {
  if (status != 0)
    fail(ErrorKind::kRuntime, "cuBLAS failed with ", blas().cublasGetStatusName(status));
}

struct Types {
  DType input, output;
  int input_code, output_code, compute_code;
};

Types types_of(const Product& p) {
  using namespace cublas;
  constexpr auto kKnown = std::to_array<Types>({
      {kFloat32, kFloat32, kReal32, kReal32, kCompute32F},
      {kFloat64, kFloat64, kReal64, kReal64, kCompute64F},
      {kFloat16, kFloat16, kReal16, kReal16, kCompute32F},
      {kFloat16, kFloat32, kReal16, kReal32, kCompute32F},
      {kBFloat16, kBFloat16, kRealBFloat16, kRealBFloat16, kCompute32F},
      {kBFloat16, kFloat32, kRealBFloat16, kReal32, kCompute32F},
      {kInt8, kInt32, kInteger8, kInteger32, kCompute32I},
  });
  for (const Types& types : kKnown) {
    if (p.a->dtype() == types.input && p.b->dtype() == types.input && p.c->dtype() == types.output)
      return types;
  }
  fail(ErrorKind::kType, "cuBLAS does not multiply ", p.a->dtype(), " and ", p.b->dtype(), " to ",
       p.c->dtype());
}

void matmul(Args args, size_t rank) {
  static auto* const handles = new Handles();
  const Product p(args, rank, kDLCUDA);
  require_one_device(*p.a, *p.c);
  require_one_device(*p.b, *p.c);
  const Types types = types_of(p);
  if (p.c->byte_size() == 0) return;
  const Factors factors = Factors::for_output(types.output);
  const auto operation = [](bool transposes) {
    return transposes ? cublas::kTransposed : cublas::kNoTranspose;
  };
  const auto leading_dimension = [](const Ref<Tensor>& t) {
    return std::max(checked_int(t->shape().back()), 1);
  };
  handles->use(p.c->device(), [&](void*& handle) {
    if (!handle) check(blas().cublasCreate_v2(&handle));
    check(blas().cublasSetStream_v2(handle, gpu::current_stream(p.c->device())));
    // cuBLAS is column-major, so it is asked for C^T = B^T A^T, with the operands swapped.
    check(blas().cublasGemmStridedBatchedEx(
        handle, operation(p.transposes_b), operation(p.transposes_a), checked_int(p.columns),
        checked_int(p.rows), checked_int(p.depth), factors.one, p.b->data(), types.input_code,
        leading_dimension(p.b), Product::batch_stride(*p.b), p.a->data(), types.input_code,
        leading_dimension(p.a), Product::batch_stride(*p.a), factors.zero, p.c->data(),
        types.output_code, leading_dimension(p.c), p.rows * p.columns, checked_int(p.batch),
        types.compute_code, cublas::kDefaultAlgorithm));
  });
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const Library kCublas{
    {"tenloom.cublas.file", 0, [](Args) { return Any(blas().library.file()); }},
    {"tvm.contrib.cublas.matmul", 5, without_result([](Args args) { matmul(args, 2); })},
    {"tvm.contrib.cublas.batch_matmul", 5, without_result([](Args args) { matmul(args, 3); })},
};

}  // namespace
}  // namespace tenloom::contrib
