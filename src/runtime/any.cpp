// Checked accessors of `Any`, the tagged value that packed functions take and return.
#include "tenloom/any.h"

#include <array>

#include "runtime/text.h"
#include "tenloom/tensor.h"

namespace tenloom {
namespace {

const char* name_of_tag(int32_t tag) {
  // Tags from kTenloomObject on belong to reference-counted objects.
  constexpr std::array kUncounted{"None",  "int",    "bool",   "float", "pointer",
                                  "dtype", "Device", "Tensor", "str"};
  constexpr std::array kCounted{"str",  "bytes",  "Tensor",  "Function", "list",
                                "dict", "Module", "IR node", "object"};
  if (static_cast<size_t>(tag) < kUncounted.size()) return kUncounted[tag];
  const size_t counted = static_cast<size_t>(tag) - kTenloomObject;
  return counted < kCounted.size() ? kCounted[counted] : "a value with an unknown tag";
}

}  // namespace

static_assert(sizeof(Any) == 16 && sizeof(TenloomValue) == 16);

Any::Any(std::string text) : Any(make_ref<String>(std::move(text))) {}

const char* Any::type_name() const { return name_of_tag(tag()); }

void Any::throw_mismatch(int32_t expected) const {
  fail(ErrorKind::kType, "expected ", name_of_tag(expected), ", got ", type_name());
}

int64_t Any::as_int() const {
  if (tag() != kTenloomInt && tag() != kTenloomBool) throw_mismatch(kTenloomInt);
  if (value_.flags & kTenloomUnsigned)
    fail(ErrorKind::kValue, static_cast<uint64_t>(value_.as.integer), " does not fit int64");
  return value_.as.integer;
}

double Any::as_float() const {
  if (tag() == kTenloomFloat) return value_.as.real;
  if (tag() != kTenloomInt && tag() != kTenloomBool) throw_mismatch(kTenloomFloat);
  if (value_.flags & kTenloomUnsigned) {
    return static_cast<double>(static_cast<uint64_t>(value_.as.integer));
  }
  return static_cast<double>(value_.as.integer);
}

std::string_view Any::as_text() const {
  return tag() == kTenloomCString ? std::string_view(value_.as.text) : as<String>()->value;
}

const DLTensor* Any::dl_tensor() const {
  if (tag() == kTenloomDLTensor) return value_.as.tensor;
  const Tensor* tensor = get_if<Tensor>();
  return tensor ? &tensor->dl_tensor() : nullptr;
}

bool Any::is_read_only() const {
  const Tensor* tensor = get_if<Tensor>();
  return tensor ? tensor->read_only() : (value_.flags & kTenloomReadOnly) != 0;
}

}  // namespace tenloom
