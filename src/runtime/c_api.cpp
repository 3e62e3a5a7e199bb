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
T* given(T* pointer, const char* name) {
  if (!pointer) fail(ErrorKind::kValue, "the ", name, " is a null pointer");
  return pointer;
}

const Any& any_at(const TenloomValue* value, const char* name) {
  return *reinterpret_cast<const Any*>(given(value, name));
}

Args args_at(const TenloomValue* args, int32_t count) {
  if (count < 0) fail(ErrorKind::kValue, "the count of arguments is ", count);
  return count == 0 ? Args() : Args(&any_at(args, "array of arguments"), count);
}

template <class Make>
int give(TenloomValue* result, const Make& make) {
  return to_status([&] {
    *given(result, "result") = {};
    *result = Any(make()).leak();
  });
}

/// Checked at the first call, and kept for the life of the process, as a linked library is.
const Library& linked_library(const LibraryTable& table) {
  const bool is_known = table.abi_version == kLibraryAbiVersion;
  const Library* known = is_known ? table.state->linked.load() : nullptr;
  if (known) return *known;
  Ref<Library> library = make_ref<Library>(table, nullptr);
  return table.state->linked.compare_exchange_strong(known, library.get()) ? *library.leak()
                                                                           : *known;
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
  return give(result, [&] {
    return any_at(function, "function").as<Function>()->call(args_at(args, count));
  });
}

int TenloomLoadModule(const char* path, TenloomValue* module) {
  return give(module, [&] { return load_module(given(path, "path")); });
}

int TenloomGetFunction(const TenloomValue* module, const char* name, TenloomValue* function) {
  return give(function,
              [&] { return any_at(module, "module").as<Module>()->get(given(name, "name")); });
}

int TenloomGetGlobal(const char* name, TenloomValue* function) {
  return give(function, [&] { return get_global(given(name, "name")); });
}

int TenloomRegisterGlobal(const char* name, TenloomCallable callable, void* self,
                          void (*release)(void*), int override) {
  return to_status([&] {
    Ref<Function> function = Function::create(callable, self, release);
    given(callable, "function");
    register_global(given(name, "name"), std::move(function), override != 0);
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
        linked_library(*static_cast<const LibraryTable*>(given(library, "library"))).kernels();
    if (kernel < 0 || kernel >= std::ssize(kernels))
      fail(ErrorKind::kValue, "the library has no kernel ", kernel);
    // A scalar, which holds no reference.
    const Any value = kernels[kernel]->call(args_at(args, count));
    if (result) *result = value.raw();
  });
}
