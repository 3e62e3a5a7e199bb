// The instructions that call a program's kernels, and their interpreter.
#pragma once

#include <span>

#include "runtime/kernel.h"

namespace tenloom {

/// A temporary buffer. `address` and `bytes` are registers, and it is live from instruction `first`
/// to instruction `last`, inclusive.
struct Temporary {
  uint32_t address = 0;
  uint32_t bytes = 0;
  uint32_t first = 0;
  uint32_t last = 0;
};

/// Operands and results are registers, each of which holds an address, a size or a scalar's bits.
struct Instruction {
  enum class Op : uint8_t {
    kCall,     // Runs the kernel `target`, with the operands in its slots.
    kSize,     // Like kCall, with one more slot for a table that the kernel fills with results.
    kPlace,    // Allocates one block for the temporaries. The result is the block's address.
    kRelease,  // Frees the block at the operand, and all blocks that were allocated after it.
    kBranch,   // Goes to `target` if the operand is zero.
    kLoop,     // Adds one to the first operand, and goes to `target` if that is below the second.
  };
  Op op = Op::kCall;
  uint32_t target = 0;
  std::vector<uint32_t> operands = {};
  std::vector<uint32_t> results = {};
  std::vector<Temporary> temporaries = {};  // Sorted by `first`.
  std::string label = {};
};

/// One run of a kernel. The times are in seconds, by the system's monotonic clock.
struct KernelRun {
  size_t instruction = 0;
  double start = 0;
  double duration = 0;
};
using Timeline = std::vector<KernelRun>;

struct Routine {
  std::vector<Instruction> instructions;
  /// The initial value of each register. The caller overwrites those that it passes.
  std::vector<int64_t> presets;

  /// Whether every register and kernel that an instruction names exists. The values in the
  /// registers are trusted, as the machine code is.
  bool fits(std::span<const Ref<Kernel>> kernels) const;

  /// Interprets the instructions. Temporaries are allocated in the device's scratch memory. With a
  /// `timeline`, it waits for each kernel to finish and appends its timing there.
  void execute(std::span<const Ref<Kernel>> kernels, std::span<int64_t> registers, Device device,
               Timeline* timeline = nullptr) const;
};

/// Packs the temporaries into one block by first fit: each takes the first gap that is free
/// throughout its live range. Returns their offsets, followed by the block's size.
std::vector<int64_t> place(std::span<const Temporary> temporaries,
                           std::span<const int64_t> registers);

}  // namespace tenloom
