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
  /// Private. Null unless this is a kernel, which never keeps an argument beyond the call.
  virtual const Signature* signature() const { return nullptr; }

  template <class... Values>
  Any operator()(Values&&... values) const {
    return call(std::array<Any, sizeof...(Values)>{Any(std::forward<Values>(values))...});
  }

  ObjectTag tag() const final { return kTag; }
};

/// The global registry, which C, C++, Python and generated code share.
/// A name that is taken is an error, unless `override`.
void register_global(const std::string& name, Ref<Function> function, bool override = false);
/// Null if there is none.
Ref<Function> find_global(std::string_view name);
/// Throws if there is none.
Ref<Function> get_global(std::string_view name);
/// Says whether there was one.
bool remove_global(std::string_view name);
std::vector<std::string> global_names();

}  // namespace tenloom
