// Measures how much of the thread's stack is left.
#include "ir/stack.h"

#include <pthread.h>

#include "runtime/text.h"

namespace tenloom::ir {
namespace {

uintptr_t lowest_address() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* lowest = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(lowest);
}

}  // namespace

void require_stack() {
  constexpr uintptr_t kReserve = 64 << 10;
  thread_local const uintptr_t lowest = lowest_address();
  // On a coroutine's separate stack the difference is large, or wraps, so the check passes.
  if (reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - lowest < kReserve) {
    fail(ErrorKind::kValue,
         "an expression nests too deeply for this thread's stack: use a reduction, split it into "
         "stages, or give the thread a larger stack");
  }
}

}  // namespace tenloom::ir
