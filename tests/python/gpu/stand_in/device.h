// What the compilers of CUDA and HIP give device code, for a C++ compiler.
#pragma once

#include <bit>
#include <cmath>

#include "thread.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __uint_as_float std::bit_cast<float, unsigned>
#define __longlong_as_double std::bit_cast<double, unsigned long long>
#define __float_as_uint std::bit_cast<unsigned, float>
#define __double_as_longlong std::bit_cast<long long, double>
#define __popcll __builtin_popcountll
#define __cvta_generic_to_shared(pointer) ((const unsigned char*)(pointer) - running->pool)

inline const Thread* running = nullptr;

#define blockIdx running->block
#define threadIdx running->thread

inline void __syncthreads() { running->execute("bar.sync", {}); }

template <class T>
T __shfl_down(T value, unsigned distance) {
  T got{};
  running->execute("shfl.sync.down", {got, value, distance});
  return got;
}

template <class T>
T __shfl_down_sync(unsigned /*mask*/, T value, unsigned distance) {
  return __shfl_down(value, distance);
}

template <class T>
T atomicAdd(T* place, T value) {
  return std::exchange(*place, *place + value);
}

template <class T>
T atomicCAS(T* place, T expected, T value) {
  return std::exchange(*place, *place == expected ? value : *place);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

template <class... Parameters>
void run(void (*kernel)(Parameters...), const Thread* thread, void** arguments) {
  running = thread;
  [&]<size_t... i>(std::index_sequence<i...>) {
    kernel(*static_cast<Parameters*>(arguments[i])...);
  }(std::index_sequence_for<Parameters...>());
}
