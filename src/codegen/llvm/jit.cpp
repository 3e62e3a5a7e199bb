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

}  // namespace

// Each library has a JIT of its own, since all of them export the same name and the C API cannot
// remove a symbol table from a shared one.
Ref<Library> load_object(std::string_view object) {
  const LlvmInUse in_use;
  static const auto* const imports = new std::vector(list_imports());
  LLVMOrcLLJITRef jit = nullptr;
  check(LLVMOrcCreateLLJIT(&jit, nullptr), "to start");
  const std::shared_ptr<void> owner(jit, dispose_jit);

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
  check(LLVMOrcLLJITAddObjectFile(
            jit, space,
            LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "tenloom")),
        "to read the object");
  LLVMOrcExecutorAddress table = 0;
  check(LLVMOrcLLJITLookup(jit, &table, kLibrarySymbol), "to link");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the API gives addresses as integers.
  return make_ref<Library>(*reinterpret_cast<TableGetter>(table)(), owner);
}

}  // namespace tenloom::codegen
