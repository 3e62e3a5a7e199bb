#include "codegen/llvm/jit.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Orc.h>

#include <cstring>
#include <string>
#include <vector>

#include "codegen/llvm/handles.h"
#include "ir/ops.h"
#include "runtime/model.h"

namespace tenloom::codegen {
namespace {

struct Import {
  std::string name;
  void* address;
};

std::vector<Import> list_imports() {
#define TENLOOM_IMPORT(function) Import{#function, reinterpret_cast<void*>(&(function))}
  std::vector imports{TENLOOM_IMPORT(memcpy), TENLOOM_IMPORT(memmove), TENLOOM_IMPORT(memset)};
#undef TENLOOM_IMPORT
  // LLVM calls the first four where the CPU cannot round.
  std::vector<std::string> math{"floor", "ceil", "trunc", "rint"};
  const auto intrinsics = table_of(ir::Intrinsic{});
  for (size_t i = 0; i < intrinsics.size(); ++i) {
    if (is_libm_function(static_cast<ir::Intrinsic>(i))) math.emplace_back(intrinsics[i].name);
  }
  void* libm = dlopen(LIBM_SO, RTLD_NOW);
  for (const std::string& name : math) {
    for (const std::string& symbol : {name, name + 'f'})
      imports.push_back({symbol, dlsym(libm, symbol.c_str())});
  }
  return imports;
}

void dispose_jit(LLVMOrcLLJITRef jit) {
  const LlvmInUse in_use;
  if (LLVMErrorRef error = LLVMOrcDisposeLLJIT(jit)) LLVMConsumeError(error);
}

// Each library has a JIT of its own, since all of them export the same name and the C API cannot
// remove a symbol table from a shared one.
std::shared_ptr<void> linked(const std::vector<std::string_view>& objects) {
  const LlvmInUse in_use;
  static const auto* const imports = new std::vector(list_imports());
  LLVMOrcLLJITRef jit = nullptr;
  check(LLVMOrcCreateLLJIT(&jit, nullptr), "to start");
  std::shared_ptr<void> owner(jit, dispose_jit);

  std::vector<std::remove_pointer_t<LLVMOrcCSymbolMapPairs>> symbols;
  for (const auto& [name, address] : *imports) {
    const LLVMJITSymbolFlags flags{
        LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0};
    symbols.push_back({LLVMOrcLLJITMangleAndIntern(jit, name.c_str()),
                       {reinterpret_cast<uintptr_t>(address), flags}});
  }
  LLVMOrcJITDylibRef space = LLVMOrcLLJITGetMainJITDylib(jit);
  check(LLVMOrcJITDylibDefine(space, LLVMOrcAbsoluteSymbols(symbols.data(), symbols.size())),
        "to link");
  // Only LLVM IR that the user imported can need more.
  LLVMOrcDefinitionGeneratorRef process = nullptr;
  check(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&process, 0, nullptr, nullptr),
        "to link");
  LLVMOrcJITDylibAddGenerator(space, process);
  for (const std::string_view object : objects) {
    check(LLVMOrcLLJITAddObjectFile(
              jit, space,
              LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "tenloom")),
          "to read the object");
  }
  return owner;
}

void* address_in(const std::shared_ptr<void>& jit, const std::string& symbol) {
  const LlvmInUse in_use;
  LLVMOrcExecutorAddress address = 0;
  check(LLVMOrcLLJITLookup(static_cast<LLVMOrcLLJITRef>(jit.get()), &address, symbol.c_str()),
        "to link");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the API gives addresses as integers.
  return reinterpret_cast<void*>(address);
}

}  // namespace

Ref<Library> load_object(std::string_view object) {
  const auto jit = linked({object});
  return make_ref<Library>(*reinterpret_cast<TableGetter>(address_in(jit, kLibrarySymbol))(), jit);
}

Ref<Module> load_model_objects(const std::vector<std::string>& objects) {
  const auto jit = linked({objects.begin(), objects.end()});
  return load_model([&](const std::string& symbol) { return address_in(jit, symbol); }, jit);
}

}  // namespace tenloom::codegen
