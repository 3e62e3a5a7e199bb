#include "runtime/kernel_support.h"

#include <dlfcn.h>

#include "runtime/memory.h"
#include "runtime/status.h"
#include "runtime/text.h"
#include "tenloom/function.h"
#include "tenloom/threads.h"

namespace tenloom {
namespace {

void* push_or_null(int64_t bytes) {
  void* memory = nullptr;
  to_status([&] { memory = push_scratch(bytes); });
  return memory;
}

int32_t index_error(const char* place, int64_t index, int64_t extent) {
  return to_status([&] {
    fail(ErrorKind::kIndex, "index ", index, " is out of bounds for ", place, ", whose extent is ",
         extent);
  });
}

int32_t raise_error(const char* kind, const char* message) {
  return to_status([&] { fail(error_kind(kind), message); });
}

int32_t call_global(const char* name, const TenloomValue* args, int32_t count,
                    TenloomValue* result) {
  constexpr int kMaxNesting = 100;
  thread_local int nesting = 0;
  ++nesting;
  const int32_t status = to_status([&] {
    if (nesting > kMaxNesting)
      fail(ErrorKind::kRuntime, "calls of '", name, "' from kernels nest more than ", kMaxNesting,
           " deep");
    const Any returned =
        get_global(name)->call({reinterpret_cast<const Any*>(args), static_cast<size_t>(count)});
    const bool is_integer = returned.tag() == kTenloomInt || returned.tag() == kTenloomBool;
    if (result->tag == kTenloomNone || returned.is_none()) return;
    if (result->tag == kTenloomFloat && (is_integer || returned.tag() == kTenloomFloat)) {
      result->as.real = returned.as_float();
    } else if (returned.tag() == result->tag || (result->tag == kTenloomInt && is_integer)) {
      result->as = returned.raw().as;
    } else {
      fail(ErrorKind::kType, "a kernel expected ", Any::adopt(*result).type_name(), " from '", name,
           "', and got ", returned.type_name());
    }
  });
  --nesting;
  return status;
}

void* find_symbol(const char* name) {
  Dl_info holder{};
  void* library =
      dladdr(name, &holder) != 0 ? dlopen(holder.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  void* symbol = library ? dlsym(library, name) : nullptr;
  if (library) dlclose(library);
  if (!symbol) symbol = dlsym(RTLD_DEFAULT, name);
  if (symbol) return symbol;
  to_status([&] {
    fail(
        ErrorKind::kValue, "call_extern: there is no C function '", name,
        "' in this process: load its library with RTLD_GLOBAL, or link the program with -rdynamic");
  });
  return nullptr;
}

int64_t thread_count() { return num_threads(); }

}  // namespace

const KernelSupport kKernelSupport{parallel_for, push_or_null, pop_scratch, index_error,
                                   call_global,  find_symbol,  raise_error, thread_count};

}  // namespace tenloom
