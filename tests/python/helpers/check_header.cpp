// Holds the lists FUNCTIONS and CONSTANTS against a vendor's header, which comes before this.
#include <cstddef>
#include <type_traits>

namespace {

/// Whether a value of one type is passed as one of the other is.
template <class Ours, class Theirs>
constexpr bool is_alike() {
  using Pointee = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  if constexpr (std::is_pointer_v<Ours> != std::is_pointer_v<Theirs>) {
    return false;
  } else if constexpr (!std::is_pointer_v<Ours>) {
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  } else if constexpr (std::is_void_v<Pointee>) {
    return true;
  } else {
    return is_alike<Pointee, std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  }
}

template <class Ours, class Theirs>
constexpr bool kMatches = false;

template <class Result, class... Ours, class Other, class... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kMatches<Result(Ours...), Other(Theirs...)> =
    is_alike<Result, Other>() && (is_alike<Ours, Theirs>() && ...);

static_assert(kMatches<int(void**), unsigned(char**)> && !kMatches<int(int*), int(long*)> &&
              !kMatches<int(), int(int)>);

template <class Ours>
struct Like {
  template <class Theirs>
  static std::bool_constant<kMatches<Ours, Theirs>> find(Theirs* function);
#ifdef TENLOOM_CUBLAS_FUNCTIONS
  // C++ has an overload of this one, with an older type for the sums.
  using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, long long, const void*,
                              cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                              long long, int, cublasComputeType_t, cublasGemmAlgo_t);
  static std::bool_constant<kMatches<Ours, Gemm>> find(Gemm* function);
#endif
#ifdef TENLOOM_HIP_FUNCTIONS
  // C++ has a template beside hipMalloc, so its type cannot be deduced.
  using Malloc = hipError_t(void**, size_t);
  static std::bool_constant<kMatches<Ours, Malloc>> find(Malloc* function);
#endif
};

}  // namespace

#ifdef FUNCTIONS
#define CHECK_FUNCTION(name, ...) \
  static_assert(decltype(Like<__VA_ARGS__>::find(&name))::value, #name);
#define CHECK_CONSTANT(name, vendors_name, value) static_assert((vendors_name) == (value), #name);
FUNCTIONS(CHECK_FUNCTION)
CONSTANTS(CHECK_CONSTANT)
#endif

#ifdef TENLOOM_CUDNN_FUNCTIONS
static_assert(offsetof(tenloom::cudnn::Choice, status) ==
              offsetof(cudnnConvolutionFwdAlgoPerf_t, status));
#endif
