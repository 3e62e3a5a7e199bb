// Modules of compiled functions, and loading them from exported libraries.
#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "tenloom/function.h"
#include "tenloom/object.h"

namespace tenloom {

/// Named functions, and the code behind them. A function keeps its code alive by itself.
class Module : public Object {
 public:
  static constexpr ObjectTag kTag = ObjectTag::kModule;

  ~Module() override;

  virtual std::vector<std::string> function_names() const = 0;
  /// The function of that name, or null if there is none.
  virtual Ref<Function> find(std::string_view name) const = 0;
  /// The module's text in a format such as "ll" or "asm".
  virtual std::string source(std::string_view format) const;

  /// The function of that name. Throws if there is none.
  Ref<Function> get(std::string_view name) const;
  /// The only function, or else the one named "main".
  const Function& entry() const;

  ObjectTag tag() const final { return kTag; }

 private:
  mutable std::atomic<const Function*> entry_{nullptr};
};

/// Loads a library that `export_library` wrote, which like any shared library must be trusted.
/// Throws if it is for another CPU or another version of the ABI.
Ref<Module> load_module(const std::string& path);

}  // namespace tenloom
