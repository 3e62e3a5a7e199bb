// The instructions that join a program's kernels, and the machine that follows them.
#pragma once

#include <span>

#include "runtime/kernel.h"

namespace tenloom {

/// Its address and its bytes are registers. It lives from one instruction to another.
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
    kSize,     // Likewise, with one more slot for a table that it fills with the results.
    kPlace,    // Takes one block for the temporaries, whose address is the result.
    kRelease,  // Gives back the block at the operand, and all that were taken after it.
    kBranch,   // Goes to `target` if the operand is zero.
    kLoop,     // Adds one to the first operand, and goes to `target` if that is below the second.
  };
  Op op = Op::kCall;
  uint32_t target = 0;
  std::vector<uint32_t> operands = {};
  std::vector<uint32_t> results = {};
  std::vector<Temporary> temporaries = {};  // By the start of their lives.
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
  /// What each register holds at first, unless the caller gives it a value.
  std::vector<int64_t> presets;

  /// Whether following it stays within its own tables. Its numbers are trusted like its code.
  bool fits(std::span<const Ref<Kernel>> kernels) const;

  /// Blocks are scratch memory of the device. With a `timeline`, it waits for each kernel and adds
  /// its run there.
  void follow(std::span<const Ref<Kernel>> kernels, std::span<int64_t> registers, Device device,
              Timeline* timeline = nullptr) const;
};

/// Puts each temporary in the first gap of one block that is free for its life. Gives their
/// offsets, and then the block's size.
std::vector<int64_t> place(std::span<const Temporary> temporaries,
                           std::span<const int64_t> registers);

}  // namespace tenloom
