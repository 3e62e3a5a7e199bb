// The stand-in's device. A block's threads take turns, each until it has to wait for others.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "thread.h"

inline constexpr unsigned kWarp = 32;
inline constexpr int kInvalidValue = 1;

using Operands = std::span<const Operand>;

struct Event {};

/// Work that an instruction has started, in the groups that it is awaited by.
struct Pending {
  std::vector<std::function<void()>> open;
  std::deque<std::vector<std::function<void()>>> groups;
};

struct Lane {
  unsigned number = 0;  // Within its block.
  Operands operands;    // Of the instruction at which it meets its warp.
  Pending copies, products;
};

// block.cpp

/// Gives the rule that the kernel broke, or nothing.
std::string run_grid(Entry entry, Index blocks, Index threads, size_t shared_bytes,
                     void** arguments, unsigned warp_size);
unsigned warp_size();
Lane& own_lane();
const Lane& lane_of_warp(unsigned lane);
void meet_block();
void meet_warp();
/// Ends the launch unless the rule holds.
void require(bool holds, const char* rule);
unsigned char* shared_memory(unsigned address, size_t bytes);

// ptx.cpp

void execute(const char* instruction, std::initializer_list<Operand> operands);

// compiler.cpp

/// Compiles CUDA or HIP as C++ for this CPU. Gives the path of a library, or nothing if it fails.
std::string compile_for_the_host(const std::string& source);

// driver.cpp

/// Runs a kernel, logs that, and gives the status.
int run_kernel(Entry entry, Index grid, Index threads, size_t shared_bytes, void* stream,
               void** arguments, unsigned warp_size);
bool is_allocated(const char* start, size_t bytes);
bool has_context();
/// Logs work for a stream, and gives the status.
int note(const std::string& action, const void* stream);

template <class T>
int give(T* place, T value) {
  *place = value;
  return 0;
}

template <class T>
int drop(T* object) {
  delete object;
  return 0;
}
