// Parses and prints the names of element types.
#include "tenloom/dtype.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "runtime/text.h"

namespace tenloom {
namespace {

struct NamedType {
  std::string_view name;
  DType dtype;
};

// The first name of each type is the one that is printed. Later ones are aliases.
constexpr auto kNamedTypes = std::to_array<NamedType>({
    {"bool", kBool},
    {"int8", kInt8},
    {"int16", kInt16},
    {"int32", kInt32},
    {"int64", kInt64},
    {"uint8", kUInt8},
    {"uint16", kUInt16},
    {"uint32", kUInt32},
    {"uint64", kUInt64},
    {"float16", kFloat16},
    {"bfloat16", kBFloat16},
    {"float32", kFloat32},
    {"float64", kFloat64},
    {"complex64", {kDLComplex, 64}},
    {"complex128", {kDLComplex, 128}},
    {"handle", kHandle},
    {"index", kIndex},
    {"void", {}},
    {"uint1", kBool},
    {"int", kInt32},
    {"uint", kUInt32},
    {"float", kFloat32},
});

}  // namespace

DType DType::parse(std::string_view name) {
  for (const auto& [element_name, element] : kNamedTypes) {
    if (!name.starts_with(element_name)) continue;
    const std::string_view rest = name.substr(element_name.size());
    if (rest.empty()) return element;
    uint16_t lanes = 0;
    const char* end = rest.data() + rest.size();
    if (rest[0] == 'x' && std::from_chars(rest.data() + 1, end, lanes).ptr == end && lanes > 0) {
      return element.with_lanes(lanes);
    }
  }
  fail(ErrorKind::kValue, "unknown dtype '", name,
       "': expected bool, int8 to int64, uint8 to uint64, float16, bfloat16, float32 or float64");
}

std::string DType::name() const {
  const auto* found = std::ranges::find(kNamedTypes, element(), &NamedType::dtype);
  std::string text = found != kNamedTypes.end()
                         ? std::string(found->name)
                         : concat("dtype(code=", int{code}, ", bits=", int{bits}, ')');
  return lanes == 1 ? text : concat(text, 'x', lanes);
}

}  // namespace tenloom
