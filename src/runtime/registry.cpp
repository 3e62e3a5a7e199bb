// The process-wide registry of global functions.
#include <pthread.h>

#include <map>
#include <mutex>

#include "runtime/text.h"
#include "tenloom/function.h"

namespace tenloom {
namespace {

// No function is destroyed while the lock is held, since its destructor may run arbitrary code.
struct Registry {
  std::mutex lock;
  std::map<std::string, Ref<Function>, std::less<>> functions;
};

// The registry is never destroyed: the runtime that owns one of its functions, such as Python, may
// shut down first.
Registry& registry() {
  static Registry* const instance = [] {
    const auto unlock = [] { registry().lock.unlock(); };
    pthread_atfork([] { registry().lock.lock(); }, unlock, unlock);
    return new Registry;
  }();
  return *instance;
}

}  // namespace

void register_global(const std::string& name, Ref<Function> function, bool override) {
  if (!function) fail(ErrorKind::kValue, "cannot register a null function as '", name, "'");
  const std::scoped_lock locked(registry().lock);
  Ref<Function>& entry = registry().functions[name];
  if (entry && !override) {
    fail(ErrorKind::kValue, "a global function '", name,
         "' is registered already: override it, or remove it first");
  }
  std::swap(entry, function);
}

Ref<Function> find_global(std::string_view name) {
  const std::scoped_lock locked(registry().lock);
  const auto found = registry().functions.find(name);
  return found == registry().functions.end() ? nullptr : found->second;
}

Ref<Function> get_global(std::string_view name) {
  Ref<Function> function = find_global(name);
  if (!function) fail(ErrorKind::kValue, "no global function is registered as '", name, "'");
  return function;
}

bool remove_global(std::string_view name) {
  // Declared before the lock, so that the function is destroyed after the lock is released.
  decltype(Registry::functions)::node_type removed;
  const std::scoped_lock locked(registry().lock);
  removed = registry().functions.extract(std::string(name));
  return !removed.empty();
}

std::vector<std::string> global_names() {
  const std::scoped_lock locked(registry().lock);
  std::vector<std::string> names;
  for (const auto& [name, function] : registry().functions) names.push_back(name);
  return names;
}

}  // namespace tenloom
