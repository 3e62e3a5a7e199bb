#include "codegen/source/dialect.h"

namespace tenloom::codegen {
namespace {

constexpr std::string_view kCudaAndHipPrelude =
    R"(typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64;
template <class T, int n>
struct alignas(sizeof(T) * n < 16 ? sizeof(T) * n : 16) tl_run { T at[n]; };
#define tl_float(x) __uint_as_float(x)
#define tl_double(x) __longlong_as_double(x)
#define tl_float_bits(x) __float_as_uint(x)
#define tl_double_bits(x) ((u64)__double_as_longlong(x))
#define tl_popcount(x) __popcll(x)
#define tl_compare_and_swap32 atomicCAS
#define tl_compare_and_swap64 atomicCAS
)";

constexpr Dialect kCuda{
    .extension = "cu",
    .prelude = {kCudaAndHipPrelude, R"(#define tl_shared(p) ((u32)__cvta_generic_to_shared(p))
static __device__ inline float tl_from_float16(u16 x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
static __device__ inline u16 tl_to_float16(float x) {
  u16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
static __device__ inline u16 tl_to_bfloat16(float x) {
  u16 y;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
)"},
    .kernel = "extern \"C\" __global__ void __launch_bounds__($0 * $1 * $2, $3)",
    .global = "",
    .unaliased = "__restrict__",
    .run = "tl_run<$0, $1>",
    .shared = "__shared__ __align__(16)",
    .pool = "extern __shared__ __align__(1024) u8 pool[]",
    .block_index = "blockIdx.$1",
    .thread_index = "threadIdx.$1",
    .barrier = "__syncthreads()",
    .shuffle_down = "__shfl_down_sync(0xffffffffu, $0, $1)",
    .float_suffix = "f",
};

constexpr Dialect kHip{
    .extension = "hip",
    .prelude = {kCudaAndHipPrelude, R"(static __device__ inline float tl_from_float16(u16 x) {
  return __builtin_bit_cast(_Float16, x);
}
static __device__ inline u16 tl_to_float16(float x) {
  return __builtin_bit_cast(u16, (_Float16)x);
}
)"},
    // HIP's second launch bound counts wavefronts and not blocks, so it is left out.
    .kernel = "extern \"C\" __global__ void __launch_bounds__($0 * $1 * $2)",
    .global = "",
    .unaliased = "__restrict__",
    .run = "tl_run<$0, $1>",
    .shared = "__shared__ __attribute__((aligned(16)))",
    .pool = "extern __shared__ __attribute__((aligned(16))) u8 pool[]",
    .block_index = "blockIdx.$1",
    .thread_index = "threadIdx.$1",
    .barrier = "__syncthreads()",
    .shuffle_down = "__shfl_down($0, $1)",
    .float_suffix = "f",
};

constexpr Dialect kOpenCl{
    .extension = "cl",
    .prelude = {R"(#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
typedef char i8; typedef short i16; typedef int i32; typedef long i64;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
#define tl_float(x) as_float(x)
#define tl_double(x) as_double(x)
#define tl_float_bits(x) as_uint(x)
#define tl_double_bits(x) as_ulong(x)
#define tl_popcount(x) popcount(x)
#define tl_compare_and_swap32 atomic_cmpxchg
#define tl_compare_and_swap64 atom_cmpxchg
float tl_from_float16(u16 x) { return vload_half(0, (const half*)&x); }
u16 tl_to_float16(float x) {
  u16 y;
  vstore_half_rte(x, 0, (half*)&y);
  return y;
}
)"},
    .kernel = "__kernel __attribute__((reqd_work_group_size($0, $1, $2))) void",
    .global = "__global ",
    .unaliased = "restrict",
    .run = "",
    .shared = "__local __attribute__((aligned(16)))",
    .pool = "",
    .block_index = "get_group_id($0)",
    .thread_index = "get_local_id($0)",
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    .shuffle_down = "",
    .float_suffix = "",
};

}  // namespace

const Dialect& Dialect::of(DLDeviceType type) {
  if (type == kDLOpenCL) return kOpenCl;
  return type == kDLROCM ? kHip : kCuda;
}

}  // namespace tenloom::codegen
