// Looks up a module's functions, and caches its entry function.
#include "tenloom/module.h"

#include "runtime/text.h"

namespace tenloom {

std::string Module::source(std::string_view /*format*/) const {
  fail(ErrorKind::kValue, "a loaded library holds no source: inspect the module that exported it");
}

Ref<Function> Module::get(std::string_view name) const {
  Ref<Function> function = find(name);
  if (!function) {
    fail(ErrorKind::kAttribute, "the module has no function '", name,
         "'; it has: ", join(function_names()));
  }
  return function;
}

const Function& Module::entry() const {
  if (const Function* known = entry_.load(std::memory_order_acquire)) return *known;
  const std::vector<std::string> names = function_names();
  Ref<Function> found = get(names.size() == 1 ? names[0] : "main");
  const Function* first = nullptr;
  if (entry_.compare_exchange_strong(first, found.get())) return *found.leak();
  return *first;  // Another thread published the function first.
}

Module::~Module() {
  if (const Function* known = entry_.load()) known->release();
}

}  // namespace tenloom
