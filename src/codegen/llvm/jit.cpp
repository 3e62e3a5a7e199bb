// Links objects into this process, and resolves the C library functions that they import.
#include "codegen/llvm/jit.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <cstring>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/llvm/linked_code.h"
#include "ir/ops.h"

namespace tenloom::codegen {
namespace {

std::unordered_map<std::string, void*> list_imports() {
#define TENLOOM_IMPORT(function) {#function, reinterpret_cast<void*>(&(function))}
  std::unordered_map<std::string, void*> imports{TENLOOM_IMPORT(memcpy), TENLOOM_IMPORT(memmove),
                                                 TENLOOM_IMPORT(memset)};
#undef TENLOOM_IMPORT
  // LLVM calls these four where the CPU has no rounding instruction.
  std::vector<std::string> math{"floor", "ceil", "trunc", "rint"};
  const auto intrinsics = table_of(ir::Intrinsic{});
  for (size_t i = 0; i < intrinsics.size(); ++i) {
    if (is_libm_function(static_cast<ir::Intrinsic>(i))) math.emplace_back(intrinsics[i].name);
  }
  void* libm = dlopen(LIBM_SO, RTLD_NOW);
  for (const std::string& name : math) {
    for (const std::string& symbol : {name, name + 'f'})
      imports[symbol] = dlsym(libm, symbol.c_str());
  }
  return imports;
}

void* find_import(const std::string& symbol) {
  static const auto* const imports = new auto(list_imports());
  const auto found = imports->find(symbol);
  // Only LLVM IR that the user imported can need more.
  return found != imports->end() ? found->second : dlsym(RTLD_DEFAULT, symbol.c_str());
}

}  // namespace

Ref<Library> load_object(std::string_view object) {
  const auto code = std::make_shared<LinkedCode>(std::span(&object, 1), find_import);
  const auto get_table = reinterpret_cast<TableGetter>(code->address_of(kLibrarySymbol));
  return make_ref<Library>(*get_table(), code);
}

std::shared_ptr<Model> load_model_objects(const ModelPlan& plan,
                                          const std::vector<std::string>& objects) {
  const auto code = std::make_shared<LinkedCode>(
      std::vector<std::string_view>(objects.begin(), objects.end()), find_import);
  const auto find = [&](const std::string& symbol) { return code->address_of(symbol); };
  return load_model(plan, find, code);
}

}  // namespace tenloom::codegen
