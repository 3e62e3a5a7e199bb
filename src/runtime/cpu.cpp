#include "runtime/cpu.h"

#ifdef __aarch64__
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace tenloom {
namespace {

#ifdef __x86_64__
constexpr const char* kArchitecture = "x86_64";

CpuFeatures detect_features() {
  __builtin_cpu_init();
  CpuFeatures features{"sse2"};
  const auto add = [&](const char* name, bool is_present) {
    if (is_present) features.insert(name);
  };
// This is a macro because the builtin takes only string literals. The builtin reports an extension
// with wide registers only if the operating system saves those registers.
#define TENLOOM_DETECT(name) add(name, __builtin_cpu_supports(name))
  TENLOOM_DETECT("sse3");
  TENLOOM_DETECT("ssse3");
  TENLOOM_DETECT("sse4.1");
  TENLOOM_DETECT("sse4.2");
  TENLOOM_DETECT("popcnt");
  TENLOOM_DETECT("bmi");
  TENLOOM_DETECT("bmi2");
  TENLOOM_DETECT("avx");
  TENLOOM_DETECT("f16c");
  TENLOOM_DETECT("fma");
  TENLOOM_DETECT("avx2");
  TENLOOM_DETECT("avxvnni");
  TENLOOM_DETECT("avx512f");
  TENLOOM_DETECT("avx512bw");
  TENLOOM_DETECT("avx512dq");
  TENLOOM_DETECT("avx512vl");
  TENLOOM_DETECT("avx512vnni");
  TENLOOM_DETECT("avx512bf16");
#undef TENLOOM_DETECT
  return features;
}

bool detect_intel() {
  __builtin_cpu_init();
  return __builtin_cpu_is("intel");
}
#elif defined(__aarch64__)
constexpr const char* kArchitecture = "aarch64";

CpuFeatures detect_features() {
  CpuFeatures features{"neon"};
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) features.insert("dotprod");
  if (getauxval(AT_HWCAP2) & HWCAP2_I8MM) features.insert("i8mm");
  if (getauxval(AT_HWCAP2) & HWCAP2_BF16) features.insert("bf16");
  return features;
}

bool detect_intel() { return false; }
#else
#error "Tenloom runs on x86-64 and AArch64"
#endif

}  // namespace

const char* host_architecture() { return kArchitecture; }

const CpuFeatures& host_features() {
  static const CpuFeatures features = detect_features();
  return features;
}

bool host_is_intel() { return detect_intel(); }

}  // namespace tenloom
