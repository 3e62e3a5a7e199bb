// Initialises LLVM once, and keeps `fork` from happening while it is in use.
#include "codegen/llvm/handles.h"

#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/ErrorHandling.h>
#include <pthread.h>

#include <array>
#include <mutex>

namespace tenloom::codegen {
namespace {

// Each use of LLVM holds this lock as a reader, and a fork takes it as a writer. Writers have
// priority, so that a stream of compilations cannot starve a fork.
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t llvm_lock = kUnlocked;
thread_local int nesting = 0;

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { pthread_rwlock_wrlock(&llvm_lock); },
                   [] { pthread_rwlock_unlock(&llvm_lock); }, [] { llvm_lock = kUnlocked; });

void register_back_ends() {
  // By default LLVM aborts when it runs out of memory, and its C API cannot change that.
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
#if LLVM_VERSION_MAJOR < 22
  // The loop vectorizer of LLVM 14 moves a group of strided loads above the stores that they depend
  // on. Tests show that LLVM 22 does not.
  constexpr std::array kOptions{"tenloom", "-enable-interleaved-mem-accesses=false"};
  LLVMParseCommandLineOptions(kOptions.size(), kOptions.data(), "");
#endif
#ifdef TENLOOM_LLVM_X86
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
#endif
#ifdef TENLOOM_LLVM_AArch64
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
#endif
}

}  // namespace

LlvmInUse::LlvmInUse() {
  static std::once_flag once;
  if (nesting++ == 0) pthread_rwlock_rdlock(&llvm_lock);
  std::call_once(once, register_back_ends);
}

LlvmInUse::~LlvmInUse() {
  if (--nesting == 0) pthread_rwlock_unlock(&llvm_lock);
}

}  // namespace tenloom::codegen
