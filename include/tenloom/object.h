// Intrusive reference counting.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "tenloom/c_api.h"

namespace tenloom {

/// The tags of counted objects in a TenloomValue.
enum class ObjectTag : uint8_t {
  kString = kTenloomString,
  kBytes = kTenloomBytes,
  kTensor = kTenloomTensor,
  kFunction = kTenloomFunction,
  kList = kTenloomList,
  kDict = kTenloomDict,
  kModule = kTenloomModule,
  kNode = kTenloomNode,
  kOpaque = kTenloomOpaque,
};

/// The base of everything that is shared by reference count.
class Object {
 public:
  Object() = default;
  Object(const Object& /*other*/) {}
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  virtual ObjectTag tag() const = 0;

  void retain() const { references_.fetch_add(1, std::memory_order_relaxed); }
  void release() const {
    if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy();
  }

 private:
  void destroy() const;

  mutable std::atomic<int32_t> references_{0};
};

/// A counted pointer, possibly null. `==` compares identity.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(std::nullptr_t) {}
  Ref(T* object) : object_(object) {
    if (object_) object_->retain();
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  template <std::derived_from<T> Derived>
  Ref(Ref<Derived> other) : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) object_->release();
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

  /// Hands this reference to the caller, who must release it.
  T* leak() { return std::exchange(object_, nullptr); }

  /// Not part of the public API. The IR node as a `Derived`, or null if it is something else.
  template <class Derived>
  const Derived* as() const {
    return object_ && Derived::includes(*object_) ? static_cast<const Derived*>(object_) : nullptr;
  }

  template <class Other>
  bool operator==(const Ref<Other>& other) const {
    return object_ == other.get();
  }

 private:
  T* object_ = nullptr;
};

template <class T, class... Args>
Ref<T> make_ref(Args&&... args) {
  return Ref<T>(new T(std::forward<Args>(args)...));
}

}  // namespace tenloom

template <class T>
struct std::hash<tenloom::Ref<T>> {
  size_t operator()(const tenloom::Ref<T>& ref) const { return std::hash<T*>()(ref.get()); }
};
