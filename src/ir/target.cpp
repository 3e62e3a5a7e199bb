// The tables of CPU names and extensions, and the parsing of `-mtriple`, `-mcpu` and `-mattr`.
#include "ir/target.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "runtime/text.h"

namespace tenloom::ir {
namespace {

struct Extension {
  std::string_view name;
  std::array<std::string_view, 3> needs;
};

// Each extension comes after those that it needs, and the baseline is first.
constexpr auto kX86Extensions = std::to_array<Extension>({
    {"sse2", {}},
    {"sse3", {"sse2"}},
    {"ssse3", {"sse3"}},
    {"sse4.1", {"ssse3"}},
    {"sse4.2", {"sse4.1"}},
    {"popcnt", {}},
    {"avx", {"sse4.2"}},
    {"bmi", {}},
    {"bmi2", {}},
    {"f16c", {"avx"}},
    {"fma", {"avx"}},
    {"avx2", {"avx"}},
    {"avxvnni", {"avx2"}},
    {"avx512f", {"avx2", "fma", "f16c"}},
    {"avx512bw", {"avx512f"}},
    {"avx512dq", {"avx512f"}},
    {"avx512vl", {"avx512f"}},
    {"avx512vnni", {"avx512f"}},
    {"avx512bf16", {"avx512bw"}},
});
constexpr auto kArmExtensions =
    std::to_array<Extension>({{"neon", {}}, {"dotprod", {}}, {"i8mm", {}}, {"bf16", {}}});

/// Extensions that TVM's programs name. Tenloom accepts them, but generates no instruction of them.
constexpr std::string_view kUnused =
    " sse sse4a avx512cd avx512vbmi avx512vbmi2 avx512fp16 avx512ifma avxvnniint8 amx-int8 amx-bf16"
    " amx-tile lzcnt movbe crc crypto fp-armv8 fullfp16 fp16fml sve sve2 sme sme2 ";

/// CPUs that have the same extensions: those of an earlier family, and some more.
struct Family {
  std::string_view cpus;
  std::string_view base;
  std::string_view more;
};

// Intel's cores go without avx512bf16, as in Target::host.
constexpr auto kX86Families = std::to_array<Family>({
    {" x86-64 generic k8 core2 ", "", "+sse2"},
    {" x86-64-v2 nehalem corei7 westmere silvermont goldmont ", "x86-64", "+sse4.2,+popcnt"},
    {" sandybridge corei7-avx ivybridge core-avx-i ", "x86-64-v2", "+avx"},
    {" x86-64-v3 haswell core-avx2 broadwell skylake znver1 znver2 znver3 ", "x86-64-v2",
     "+avx2,+fma,+f16c,+bmi,+bmi2"},
    {" alderlake raptorlake meteorlake ", "x86-64-v3", "+avxvnni"},
    {" x86-64-v4 skylake-avx512 skx ", "x86-64-v3", "+avx512bw,+avx512dq,+avx512vl"},
    {" cascadelake cooperlake icelake-client icelake-server tigerlake rocketlake sapphirerapids"
     " emeraldrapids graniterapids ",
     "x86-64-v4", "+avx512vnni"},
    {" znver4 znver5 ", "cascadelake", "+avx512bf16"},
});
constexpr auto kArmFamilies = std::to_array<Family>({
    {" generic ", "", "+neon"},
    {" neoverse-n1 cortex-a55 cortex-a75 cortex-a76 cortex-a77 cortex-a78 cortex-x1 apple-m1 ",
     "generic", "+dotprod"},
    {" neoverse-v1 neoverse-v2 neoverse-n2 cortex-a510 cortex-a710 cortex-x2 apple-m2 apple-m3"
     " apple-m4 ",
     "neoverse-n1", "+i8mm,+bf16"},
});

bool is_among(std::string_view name, std::string_view names) {
  return names.find(concat(' ', name, ' ')) != std::string_view::npos;
}

/// Parses an Arm architecture version such as "v8.2a". Versions from 8.4 on include dotprod, and
/// those from 8.6 on also i8mm and bf16.
std::optional<double> arm_version(std::string_view name) {
  double version = 0;
  const auto digits = name.starts_with('v') && name.ends_with('a') ? name.substr(1) : "";
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), version);
  return error == std::errc() && end == &name.back() ? std::optional(version) : std::nullopt;
}

void apply_attributes(Target& target, std::string_view attributes);

void apply_attribute(Target& target, std::string_view attribute) {
  if (attribute.size() < 2 || (attribute[0] != '+' && attribute[0] != '-')) {
    fail(ErrorKind::kValue, "expected -mattr items such as +avx2 or -fma, got '", attribute, "'");
  }
  const std::string_view name = attribute.substr(1);
  const bool is_arm = target.architecture == "aarch64";
  if (const auto version = is_arm && attribute[0] == '+' ? arm_version(name) : std::nullopt) {
    if (*version >= 8.4) apply_attributes(target, "+dotprod");
    if (*version >= 8.6 && *version != 9) apply_attributes(target, "+i8mm,+bf16");
    return;
  }
  const auto known = is_arm ? std::span<const Extension>(kArmExtensions) : kX86Extensions;
  const auto found = std::ranges::find(known, name, &Extension::name);
  if (found == known.end()) {
    if (is_among(name, kUnused)) return;
    fail(ErrorKind::kValue, "unknown -mattr '", attribute, "' for ", target.architecture,
         ": expected ", join(known, [](const Extension& e) { return e.name; }));
  }
  if (attribute[0] == '+') {
    target.features.emplace(name);
    for (const std::string_view need : found->needs) {
      if (!need.empty()) apply_attribute(target, concat('+', need));
    }
    return;
  }
  if (found == known.begin())
    fail(ErrorKind::kValue, "-mattr '", attribute, "': all code needs ", name);
  target.features.erase(std::string(name));
  for (const Extension& other : known) {
    if (std::ranges::count(other.needs, name) > 0) apply_attribute(target, concat('-', other.name));
  }
}

void apply_attributes(Target& target, std::string_view attributes) {
  while (!attributes.empty()) {
    const size_t comma = std::min(attributes.find(','), attributes.size());
    apply_attribute(target, attributes.substr(0, comma));
    attributes.remove_prefix(std::min(comma + 1, attributes.size()));
  }
}

/// Adds the features of the CPU named `cpu`. An unknown Arm core gets the baseline. An unknown x86
/// CPU is an error, since the baseline there would cost most of the speed.
void add_features_of(Target& target, std::string_view cpu) {
  const bool is_arm = target.architecture == "aarch64";
  const auto families = is_arm ? std::span<const Family>(kArmFamilies) : kX86Families;
  auto found = std::ranges::find_if(families, [&](auto& f) { return is_among(cpu, f.cpus); });
  if (found == families.end() && !is_arm) {
    fail(ErrorKind::kValue, "unknown -mcpu '", cpu, "': expected native, x86-64, x86-64-v2, ",
         "x86-64-v3, x86-64-v4, or a name such as haswell, skylake-avx512 or znver3");
  }
  if (found == families.end()) found = families.begin();
  if (!found->base.empty()) add_features_of(target, found->base);
  apply_attributes(target, found->more);
}

}  // namespace

Target Target::host() {
  Target target{host_architecture(), host_features()};
  // vdpbf16ps has twice the rate of float32 on Zen 4 and 5, and half on Sapphire Rapids (cpufp).
  if (host_is_intel()) target.features.erase("avx512bf16");
  return target;
}

Target Target::from_options(std::string_view triple, std::string_view cpu,
                            std::string_view attributes) {
  Target target = host();
  if (!triple.empty()) {
    target.architecture = triple.substr(0, triple.find('-'));
    if (target.architecture == "arm64") target.architecture = "aarch64";
    const bool is_linux = triple.find('-') == std::string_view::npos ||
                          triple.find("-linux") != std::string_view::npos;
    if (!is_linux || (target.architecture != "x86_64" && target.architecture != "aarch64")) {
      fail(ErrorKind::kValue, "unsupported -mtriple '", triple,
           "': expected x86_64 or aarch64 Linux");
    }
  }
  if (!target.is_host() || (!cpu.empty() && cpu != "native")) {
    target.features.clear();
    add_features_of(target, cpu.empty() ? "generic" : cpu);
  }
  apply_attributes(target, attributes);
  return target;
}

bool Target::runs_here() const {
  return is_host() && std::ranges::includes(host_features(), features);
}

int Target::vector_bytes() const {
  if (has("avx512f")) return 64;
  return has("avx") ? 32 : 16;
}

int Target::vector_registers() const { return has("avx512f") || has("neon") ? 32 : 16; }

}  // namespace tenloom::ir
