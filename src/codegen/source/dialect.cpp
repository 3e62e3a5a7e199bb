#include "codegen/source/dialect.h"

namespace tenloom::codegen {
namespace {

constexpr Dialect kCuda{
    .prelude = R"(typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64;
template <class T, int n> struct __align__(sizeof(T) * n) tl_run { T at[n]; };
#define tl_float(x) __uint_as_float(x)
#define tl_double(x) __longlong_as_double(x)
#define tl_float_bits(x) __float_as_uint(x)
#define tl_double_bits(x) ((u64)__double_as_longlong(x))
#define tl_popcount(x) __popcll(x)
)",
    .kernel = "extern \"C\" __global__ void __launch_bounds__($0 * $1 * $2, $3)",
    .global = "",
    .unaliased = "__restrict__",
    .run = "tl_run<$0, $1>",
    .shared = "__shared__ __align__(16)",
    .block_index = "blockIdx.$1",
    .thread_index = "threadIdx.$1",
    .barrier = "__syncthreads()",
    .shuffle_down = "__shfl_down_sync(0xffffffffu, $0, $1)",
    .float_suffix = "f",
};

constexpr Dialect kOpenCl{
    .prelude = R"(#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef char i8; typedef short i16; typedef int i32; typedef long i64;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
#define tl_float(x) as_float(x)
#define tl_double(x) as_double(x)
#define tl_float_bits(x) as_uint(x)
#define tl_double_bits(x) as_ulong(x)
#define tl_popcount(x) popcount(x)
)",
    .kernel = "__kernel __attribute__((reqd_work_group_size($0, $1, $2))) void",
    .global = "__global ",
    .unaliased = "restrict",
    .run = "",
    .shared = "__local __attribute__((aligned(16)))",
    .block_index = "get_group_id($0)",
    .thread_index = "get_local_id($0)",
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    .shuffle_down = "",
    .float_suffix = "",
};

}  // namespace

const Dialect& Dialect::of(DLDeviceType type) { return type == kDLCUDA ? kCuda : kOpenCl; }

}  // namespace tenloom::codegen
