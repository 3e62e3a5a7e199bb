// Links LLVM IR that the user imports into a unit.
#include <llvm-c/Analysis.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>
#include <llvm/IR/GlobalValue.h>

#include <regex>

#include "codegen/llvm/unit.h"

namespace tenloom::codegen {
namespace {

std::string name_of(Value symbol) {
  size_t length = 0;
  const char* name = LLVMGetValueName2(symbol, &length);
  return {name, length};
}

// Without a handler, LLVM ends the process on an error.
void record_error(LLVMDiagnosticInfoRef diagnostic, void* errors) {
  if (LLVMGetDiagInfoSeverity(diagnostic) != LLVMDSError) return;
  *static_cast<std::string*>(errors) += take_message(LLVMGetDiagInfoDescription(diagnostic));
}

/// A symbol that the IR only declares may be at any address, whatever its compiler assumed.
void make_position_independent(Value symbol) {
  if (LLVMIsDeclaration(symbol) == 0) return;
  LLVMSetVisibility(symbol, LLVMDefaultVisibility);
  llvm::unwrap<llvm::GlobalValue>(symbol)->setDSOLocal(false);
}

/// The text of a definition, less the numbers of attribute groups and metadata, which depend on the
/// rest of its module.
std::string definition_of(Value symbol) {
  static const std::regex kNumbered(R"([#!]\d+)");
  return std::regex_replace(take_message(LLVMPrintValueToString(symbol)), kNumbered, "");
}

/// Lets two imported modules define the same symbol, and keeps the earlier definition. Fails if the
/// definitions differ.
void merge_duplicate(Value symbol, Value earlier, const std::string& user) {
  const auto is_exported = [](Value v) {
    return v && !LLVMIsDeclaration(v) && LLVMGetLinkage(v) == LLVMExternalLinkage;
  };
  if (!is_exported(symbol) || !is_exported(earlier)) return;
  if (definition_of(symbol) != definition_of(earlier))
    fail(ErrorKind::kValue, user, ": two texts define ", name_of(symbol), " in different ways");
  LLVMSetLinkage(symbol, LLVMLinkOnceAnyLinkage);
}

}  // namespace

void Unit::link(const std::string& source, const std::string& user) {
  LLVMContextSetDiagnosticHandler(context(), record_error, &errors_);
  LLVMModuleRef parsed = nullptr;
  char* message = nullptr;
  LLVMMemoryBufferRef text =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(source.data(), source.size(), user.c_str());
  const bool is_unreadable = LLVMParseIRInContext(context(), text, &parsed, &message) != 0;
  Owned<LLVMModuleRef, LLVMDisposeModule> other(parsed);
  if (is_unreadable || LLVMVerifyModule(parsed, LLVMReturnStatusAction, &message) != 0) {
    fail(ErrorKind::kValue, user, ": this is not valid LLVM IR: ", take_message(message));
  }
  take_message(message);

  const std::string_view triple = LLVMGetTarget(parsed);
  const std::string_view own = LLVMGetTarget(module());
  if (!triple.empty() && !triple.starts_with(own.substr(0, own.find('-')))) {
    fail(ErrorKind::kValue, user, ": expected code for ", own, ", got code for ", triple);
  }
  LLVMSetTarget(parsed, own.data());
  LLVMSetModuleDataLayout(parsed, LLVMGetModuleDataLayout(module()));
  for (Value f = LLVMGetFirstFunction(parsed); f; f = LLVMGetNextFunction(f)) {
    if (!LLVMIsDeclaration(f)) imported_.insert(name_of(f));
    merge_duplicate(f, LLVMGetNamedFunction(module(), name_of(f).c_str()), user);
    make_position_independent(f);
  }
  for (Value v = LLVMGetFirstGlobal(parsed); v; v = LLVMGetNextGlobal(v)) {
    if (LLVMIsThreadLocal(v) != 0)
      fail(ErrorKind::kValue, user, ": expected no thread-local variable, got ", name_of(v));
    merge_duplicate(v, LLVMGetNamedGlobal(module(), name_of(v).c_str()), user);
    make_position_independent(v);
  }
  if (LLVMLinkModules2(module(), other.release()) != 0)
    fail(ErrorKind::kValue, user, ": ", errors_);
}

Value Unit::imported_function(const std::string& name) const {
  const Value function = defines(name) ? LLVMGetNamedFunction(module(), name.c_str()) : nullptr;
  // Another library's function of that name must not take its place.
  if (function) LLVMSetLinkage(function, LLVMInternalLinkage);
  return function;
}

}  // namespace tenloom::codegen
