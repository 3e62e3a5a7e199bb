// Ownership of what LLVM's C API hands out.
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

#include <memory>
#include <string>
#include <type_traits>

#include "runtime/text.h"

namespace tenloom::codegen {

template <auto Dispose>
struct Disposer {
  template <class T>
  void operator()(T* handle) const {
    Dispose(handle);
  }
};

template <class Handle, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<Dispose>>;

inline std::string take_message(char* message) {
  const Owned<char*, LLVMDisposeMessage> owned(message);
  return message ? message : "";
}

inline void check(LLVMErrorRef error, std::string_view doing) {
  if (!error) return;
  const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
  fail(ErrorKind::kRuntime, "LLVM failed ", doing, ": ", message.get());
}

/// A guard that is held while LLVM is used. The first one registers the back ends. `fork` waits
/// until none is held, so that no child inherits an LLVM lock from a thread that it does not have.
class LlvmInUse {
 public:
  LlvmInUse();
  LlvmInUse(const LlvmInUse&) = delete;
  LlvmInUse& operator=(const LlvmInUse&) = delete;
  ~LlvmInUse();
};

}  // namespace tenloom::codegen
