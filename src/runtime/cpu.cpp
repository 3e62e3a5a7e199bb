#include "runtime/cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <cstdint>

namespace tenloom {
namespace {

#ifdef __x86_64__
constexpr const char* kArchitecture = "x86_64";

CpuFeatures detect_features() {
  struct Registers {
    unsigned a = 0, b = 0, c = 0, d = 0;
  };
  Registers basic;
  Registers extended;
  __get_cpuid(1, &basic.a, &basic.b, &basic.c, &basic.d);
  __get_cpuid_count(7, 0, &extended.a, &extended.b, &extended.c, &extended.d);

  // Wide registers count only if the system saves them.
  uint32_t saved = 0;
  if (basic.c & bit_OSXSAVE) asm("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  const bool ymm = (saved & 0x6) == 0x6;
  const bool zmm = (saved & 0xe6) == 0xe6;

  CpuFeatures features{"sse2"};
  const auto add = [&](const char* name, bool present) {
    if (present) features.insert(name);
  };
  add("sse3", basic.c & bit_SSE3);
  add("ssse3", basic.c & bit_SSSE3);
  add("sse4.1", basic.c & bit_SSE4_1);
  add("sse4.2", basic.c & bit_SSE4_2);
  add("popcnt", basic.c & bit_POPCNT);
  add("bmi", extended.b & bit_BMI);
  add("bmi2", extended.b & bit_BMI2);
  add("avx", ymm && (basic.c & bit_AVX));
  add("f16c", ymm && (basic.c & bit_F16C));
  add("fma", ymm && (basic.c & bit_FMA));
  add("avx2", ymm && (extended.b & bit_AVX2));
  add("avx512f", zmm && (extended.b & bit_AVX512F));
  add("avx512bw", zmm && (extended.b & bit_AVX512BW));
  add("avx512dq", zmm && (extended.b & bit_AVX512DQ));
  add("avx512vl", zmm && (extended.b & bit_AVX512VL));
  add("avx512vnni", zmm && (extended.c & bit_AVX512VNNI));
  return features;
}
#elif defined(__aarch64__)
constexpr const char* kArchitecture = "aarch64";

CpuFeatures detect_features() { return {"neon"}; }
#else
#error "Tenloom runs on x86-64 and AArch64"
#endif

}  // namespace

const char* host_architecture() { return kArchitecture; }

const CpuFeatures& host_features() {
  static const CpuFeatures features = detect_features();
  return features;
}

}  // namespace tenloom
