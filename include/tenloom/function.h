// Type-erased functions, and the global registry of them.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenloom/any.h"
#include "tenloom/c_api.h"
#include "tenloom/object.h"

namespace tenloom {

struct Signature;

using Args = std::span<const Any>;

/// Anything callable with Tenloom's convention, in whatever language it was written.
class Function : public Object {
 public:
  static constexpr ObjectTag kTag = ObjectTag::kFunction;

  static Ref<Function> create(std::function<Any(Args)> body);
  /// `release`, unless null, receives `self` when the function is dropped.
  static Ref<Function> create(TenloomCallable callable, void* self, void (*release)(void*));

  virtual Any call(Args args) const = 0;
  /// Not part of the public API. Returns null unless this is a compiled kernel, which never keeps
  /// an argument beyond the call.
  virtual const Signature* signature() const { return nullptr; }

  template <class... Values>
  Any operator()(Values&&... values) const {
    return call(std::array<Any, sizeof...(Values)>{Any(std::forward<Values>(values))...});
  }

  ObjectTag tag() const final { return kTag; }
};

/// Adds a function to the global registry, which C, C++, Python and generated code share. A name
/// that is already registered is an error, unless `override` is true.
void register_global(const std::string& name, Ref<Function> function, bool override = false);
/// The registered function of that name, or null if there is none.
Ref<Function> find_global(std::string_view name);
/// The registered function of that name. Throws if there is none.
Ref<Function> get_global(std::string_view name);
/// Removes a registered function, and returns whether there was one of that name.
bool remove_global(std::string_view name);
std::vector<std::string> global_names();

}  // namespace tenloom
