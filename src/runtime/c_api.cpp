// The C ABI of `tenloom/c_api.h`, as wrappers that turn exceptions into status codes.
#include "tenloom/c_api.h"

#include "runtime/library.h"
#include "runtime/status.h"
#include "runtime/text.h"
#include "tenloom/function.h"
#include "tenloom/module.h"
#include "tenloom/threads.h"

namespace {

using namespace tenloom;

template <class T>
T* non_null(T* pointer, const char* name) {
  if (!pointer) fail(ErrorKind::kValue, "the ", name, " is a null pointer");
  return pointer;
}

const Any& any_at(const TenloomValue* value, const char* name) {
  return *reinterpret_cast<const Any*>(non_null(value, name));
}

Args args_at(const TenloomValue* args, int32_t count) {
  if (count < 0) fail(ErrorKind::kValue, "the count of arguments is ", count);
  return count == 0 ? Args() : Args(&any_at(args, "array of arguments"), count);
}

/// Stores the value of `make()` in `result`, whose reference the caller then owns.
template <class Make>
int store_result(TenloomValue* result, const Make& make) {
  return to_status([&] {
    *non_null(result, "result") = {};
    *result = Any(make()).leak();
  });
}

/// The Library for a table that is linked into the program. It is validated at the first call and
/// never freed, since linked code is never unloaded.
const Library& linked_library(const LibraryTable& table) {
  const bool has_current_abi = table.abi_version == kLibraryAbiVersion;
  const Library* known = has_current_abi ? table.state->linked.load() : nullptr;
  if (known) return *known;
  Ref<Library> library = make_ref<Library>(table, nullptr);
  if (table.state->linked.compare_exchange_strong(known, library.get())) return *library.leak();
  return *known;  // Another thread published its Library first.
}

}  // namespace

void TenloomRelease(TenloomValue* value) {
  if (value) Any::adopt(std::exchange(*value, {}));
}

void TenloomRetain(const TenloomValue* value) {
  if (value) Any(any_at(value, "value")).leak();
}

int TenloomCall(const TenloomValue* function, const TenloomValue* args, int32_t count,
                TenloomValue* result) {
  return store_result(result, [&] {
    return any_at(function, "function").as<Function>()->call(args_at(args, count));
  });
}

int TenloomLoadModule(const char* path, TenloomValue* module) {
  return store_result(module, [&] { return load_module(non_null(path, "path")); });
}

int TenloomGetFunction(const TenloomValue* module, const char* name, TenloomValue* function) {
  return store_result(
      function, [&] { return any_at(module, "module").as<Module>()->get(non_null(name, "name")); });
}

int TenloomGetGlobal(const char* name, TenloomValue* function) {
  return store_result(function, [&] { return get_global(non_null(name, "name")); });
}

int TenloomRegisterGlobal(const char* name, TenloomCallable callable, void* self,
                          void (*release)(void*), int override) {
  return to_status([&] {
    Ref<Function> function = Function::create(callable, self, release);
    non_null(callable, "function");
    register_global(non_null(name, "name"), std::move(function), override != 0);
  });
}

const DLTensor* TenloomAsTensor(const TenloomValue* value) {
  return value ? any_at(value, "value").dl_tensor() : nullptr;
}

const char* TenloomAsText(const TenloomValue* value) {
  if (!value) return nullptr;
  const String* text = any_at(value, "value").get_if<String>();
  if (text) return text->value.c_str();
  return value->tag == kTenloomCString ? value->as.text : nullptr;
}

int TenloomSetNumThreads(int count) {
  return to_status([&] { set_num_threads(count); });
}

int TenloomCallLinked(const void* library, int32_t kernel, const TenloomValue* args, int32_t count,
                      TenloomValue* result) {
  return to_status([&] {
    const auto& kernels =
        linked_library(*static_cast<const LibraryTable*>(non_null(library, "library"))).kernels();
    if (kernel < 0 || kernel >= std::ssize(kernels))
      fail(ErrorKind::kValue, "the library has no kernel ", kernel);
    // A kernel returns at most a scalar, so there is no reference to hand over.
    const Any value = kernels[kernel]->call(args_at(args, count));
    if (result) *result = value.raw();
  });
}
