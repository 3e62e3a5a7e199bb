// Matrix products on whichever BLAS the machine has.
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <vector>

#include "contrib/cblas_api.h"
#include "contrib/library.h"
#include "contrib/product.h"
#include "runtime/text.h"

namespace tenloom::contrib {
namespace {

struct Blas {
  void* sgemm = nullptr;
  void* dgemm = nullptr;
  bool has_long_sizes = false;
  std::string file;
};

std::optional<Blas> open_blas(const std::string& file) {
  // The wheels of OpenBLAS add a prefix to its functions. A suffix, as in NumPy's, means that they
  // take 64-bit sizes.
  constexpr auto kSpellings = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"", ""}, {"scipy_", ""}, {"scipy_", "64_"}, {"", "64_"}});
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) return std::nullopt;
  for (const auto& [prefix, suffix] : kSpellings) {
    Blas blas{dlsym(library, concat(prefix, "cblas_sgemm", suffix).c_str()),
              dlsym(library, concat(prefix, "cblas_dgemm", suffix).c_str()), !suffix.empty(), file};
    if (blas.sgemm && blas.dgemm) return blas;
  }
  dlclose(library);
  return std::nullopt;
}

/// The files to try, in order. A BLAS that is already loaded comes first, since a second one would
/// bring a second pool of threads.
std::vector<std::string> candidates() {
  if (const char* chosen = std::getenv("TENLOOM_BLAS"); chosen && *chosen != '\0') return {chosen};
  std::vector<std::string> files;
  const auto add_if_blas = [](dl_phdr_info* library, size_t /*size*/, void* found) {
    if (std::strstr(library->dlpi_name, "openblas") || std::strstr(library->dlpi_name, "mkl_rt"))
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add_if_blas, &files);
  files.insert(files.end(), {"libopenblas.so.0", "libmkl_rt.so.3", "libmkl_rt.so.2", "libmkl_rt.so",
                             "libcblas.so.3", "libblas.so.3"});
  return files;
}

const Blas& blas() {
  static const Blas found = [] {
    const std::vector<std::string> files = candidates();
    for (const std::string& file : files) {
      if (const auto opened = open_blas(file)) return *opened;
    }
    fail(ErrorKind::kFileNotFound, "no BLAS was found as ", join(files),
         ": install Debian's libopenblas0, the wheel scipy-openblas32 or MKL, or set TENLOOM_BLAS "
         "to the file of one");
  }();
  return found;
}

template <class Size, class Real>
void call_gemm(void* function, const Product& p, const Real* a, const Real* b, Real* c) {
  using namespace cblas;
  const auto size = [](int64_t n) {
    if (!std::in_range<Size>(n)) fail(ErrorKind::kValue, "this BLAS takes no extent of ", n);
    return static_cast<Size>(n);
  };
  const int op_a = p.transposes_a ? kTransposed : kNoTranspose;
  const int op_b = p.transposes_b ? kTransposed : kNoTranspose;
  const int64_t lda = p.transposes_a ? p.rows : p.depth;
  const int64_t ldb = p.transposes_b ? p.depth : p.columns;
  auto* const gemm = reinterpret_cast<Gemm<Size, Real>*>(function);
  gemm(kRowMajor, op_a, op_b, size(p.rows), size(p.columns), size(p.depth), 1, a, size(lda), b,
       size(ldb), 0, c, size(p.columns));
}

/// One GEMM for each matrix of the batch. An operand with a single matrix is broadcast.
template <class Real>
void multiply(void* function, const Product& p) {
  const auto gemm = blas().has_long_sizes ? call_gemm<int64_t, Real> : call_gemm<int32_t, Real>;
  for (int64_t i = 0; i < p.batch; ++i) {
    const auto matrix = [i](const Ref<Tensor>& t) {
      return static_cast<Real*>(t->data()) + i * Product::batch_stride(*t);
    };
    gemm(function, p, matrix(p.a), matrix(p.b), matrix(p.c));
  }
}

void matmul(Args args, size_t rank) {
  const Product p(args, rank, kDLCPU);
  const DType dtype = p.c->dtype();
  if (p.a->dtype() != dtype || p.b->dtype() != dtype || (dtype != kFloat32 && dtype != kFloat64)) {
    fail(ErrorKind::kType, "expected all float32 or all float64, got ", p.a->dtype(), ", ",
         p.b->dtype(), " and ", dtype);
  }
  if (p.c->byte_size() == 0) return;
  if (p.depth == 0) {
    std::memset(p.c->data(), 0, p.c->byte_size());
    return;
  }
  if (dtype == kFloat32) return multiply<float>(blas().sgemm, p);
  multiply<double>(blas().dgemm, p);
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const Library kCblas{
    {"tenloom.cblas.file", 0, [](Args) { return Any(blas().file); }},
    {"tvm.contrib.cblas.matmul", 5, without_result([](Args args) { matmul(args, 2); })},
    {"tvm.contrib.cblas.batch_matmul", 5, without_result([](Args args) { matmul(args, 3); })},
    {"tvm.contrib.cblas.batch_matmul_iterative", 5,
     without_result([](Args args) { matmul(args, 3); })},
};

}  // namespace
}  // namespace tenloom::contrib
