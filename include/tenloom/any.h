// Any, the type-erased value of the calling convention, and the boxed objects that it can hold.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenloom/c_api.h"
#include "tenloom/device.h"
#include "tenloom/dtype.h"
#include "tenloom/object.h"

namespace tenloom {

/// An argument or a result: a TenloomValue that holds a reference if it is a counted object.
/// Reading it as the wrong type throws.
class Any {
 public:
  Any() = default;
  Any(bool value) : Any(kTenloomBool) { value_.as.integer = value ? 1 : 0; }
  template <std::integral Integer>
  Any(Integer value) : Any(kTenloomInt) {
    value_.as.integer = static_cast<int64_t>(value);
    if (std::cmp_greater(value, INT64_MAX)) value_.flags = kTenloomUnsigned;
  }
  Any(double value) : Any(kTenloomFloat) { value_.as.real = value; }
  Any(void* pointer) : Any(kTenloomPointer) { value_.as.pointer = pointer; }
  Any(DType dtype) : Any(kTenloomDType) { value_.as.dtype = dtype; }
  Any(Device device) : Any(kTenloomDevice) { value_.as.device = device; }
  /// Borrows `tensor`.
  Any(DLTensor* tensor, bool read_only = false) : Any(kTenloomDLTensor) {
    value_.as.tensor = tensor;
    if (read_only) value_.flags = kTenloomReadOnly;
  }
  Any(std::string text);
  Any(const char* text) : Any(std::string(text)) {}
  template <class T>
  Any(Ref<T> object) : Any(object ? static_cast<int32_t>(object->tag()) : kTenloomNone, RawTag{}) {
    value_.as.pointer = const_cast<Object*>(static_cast<const Object*>(object.leak()));
  }

  Any(const Any& other) : value_(other.value_) {
    if (object()) object()->retain();
  }
  Any(Any&& other) noexcept : value_(other.leak()) {}
  Any& operator=(Any other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Any() {
    if (object()) object()->release();
  }

  /// Takes over the reference that `value` holds.
  static Any adopt(TenloomValue value) {
    Any any;
    any.value_ = value;
    return any;
  }
  TenloomValue leak() { return std::exchange(value_, {}); }
  const TenloomValue& raw() const { return value_; }

  int32_t tag() const { return value_.tag; }
  bool is_none() const { return tag() == kTenloomNone; }
  /// The name of the value's type for messages, such as "int" or "Tensor".
  const char* type_name() const;

  int64_t as_int() const;
  double as_float() const;
  std::string_view as_text() const;
  /// The DLTensor that this value borrows, or that of the Tensor that it holds. Otherwise null.
  const DLTensor* dl_tensor() const;
  bool is_read_only() const;

  Object* object() const {
    return tag() >= kTenloomObject ? static_cast<Object*>(value_.as.pointer) : nullptr;
  }
  template <class T>
  T* get_if() const {
    return tag() == static_cast<int32_t>(T::kTag) ? static_cast<T*>(object()) : nullptr;
  }
  template <class T>
  Ref<T> as() const {
    if (!get_if<T>()) throw_mismatch(static_cast<int32_t>(T::kTag));
    return get_if<T>();
  }

 private:
  struct RawTag {};
  Any(int32_t tag, RawTag /*unused*/) { value_.tag = tag; }
  explicit Any(TenloomTag tag) : Any(tag, RawTag{}) {}
  [[noreturn]] void throw_mismatch(int32_t expected) const;

  TenloomValue value_{};
};

/// A reference-counted object that wraps an immutable value.
template <class Value, ObjectTag Tag>
struct Boxed final : Object {
  static constexpr ObjectTag kTag = Tag;

  explicit Boxed(Value value) : value(std::move(value)) {}
  ObjectTag tag() const override { return kTag; }

  const Value value;
};

using String = Boxed<std::string, ObjectTag::kString>;
using Bytes = Boxed<std::string, ObjectTag::kBytes>;
using List = Boxed<std::vector<Any>, ObjectTag::kList>;
using Dict = Boxed<std::vector<std::pair<Any, Any>>, ObjectTag::kDict>;

}  // namespace tenloom
