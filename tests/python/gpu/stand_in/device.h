// What CUDA's compiler gives device code, for a C++ compiler. A block's threads take turns on the
// stand-in driver, each until it waits.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define __global__
#define __shared__ static
#define __launch_bounds__(threads, blocks)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __uint_as_float std::bit_cast<float, unsigned>
#define __longlong_as_double std::bit_cast<double, unsigned long long>
#define __float_as_uint std::bit_cast<unsigned, float>
#define __double_as_longlong std::bit_cast<long long, double>
#define __popcll __builtin_popcountll

struct Index {
  unsigned x, y, z;
};

struct Thread {
  Index block, thread;
  unsigned number;
  void (*wait)();
};

inline const Thread* running = nullptr;

#define blockIdx running->block
#define threadIdx running->thread

inline void __syncthreads() { running->wait(); }

template <class T>
T __shfl_down_sync(unsigned /*mask*/, T value, unsigned distance) {
  static std::array<T, 1024> offered;
  const unsigned own = running->number;
  offered[own] = value;
  running->wait();
  const T got = own % 32 + distance < 32 ? offered[own + distance] : value;
  running->wait();
  return got;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

template <class... Parameters>
void run(void (*kernel)(Parameters...), const Thread* thread, void** arguments) {
  running = thread;
  [&]<size_t... i>(std::index_sequence<i...>) {
    kernel(*static_cast<Parameters*>(arguments[i])...);
  }(std::index_sequence_for<Parameters...>());
}
