#include "runtime/kernel_support.h"

#include "runtime/memory.h"
#include "runtime/status.h"
#include "runtime/text.h"

int32_t TenloomParallelFor(tenloom::ParallelTask task, void* closure, int64_t extent,
                           int64_t cycles_each) {
  return tenloom::parallel_for(task, closure, extent, cycles_each);
}

void* TenloomScratchPush(int64_t bytes) {
  void* memory = nullptr;
  tenloom::to_status([&] { memory = tenloom::push_scratch(bytes); });
  return memory;
}

void TenloomScratchPop(void* memory) { tenloom::pop_scratch(memory); }

int32_t TenloomIndexError(const char* place, int64_t index, int64_t extent) {
  return tenloom::to_status([&] {
    tenloom::fail(tenloom::ErrorKind::kIndex, "index ", index, " is out of bounds for ", place,
                  ", whose extent is ", extent);
  });
}
