// The functions of the runtime that generated code calls. Those that can fail record the failure.
#pragma once

#include <cstdint>

#include "runtime/thread_pool.h"

extern "C" {

int32_t TenloomParallelFor(tenloom::ParallelTask task, void* closure, int64_t extent,
                           int64_t cycles_each);

/// Null on failure.
void* TenloomScratchPush(int64_t bytes);
void TenloomScratchPop(void* memory);

/// Always fails. `place` is such as "axis 0 of 'A'".
int32_t TenloomIndexError(const char* place, int64_t index, int64_t extent);
}
