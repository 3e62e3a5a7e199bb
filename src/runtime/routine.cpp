#include "runtime/routine.h"

#include <algorithm>
#include <chrono>

#include "runtime/gpu/device_scope.h"
#include "runtime/memory.h"
#include "runtime/small_array.h"

namespace tenloom {
namespace {

using Op = Instruction::Op;

double monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void run_kernel(const Kernel& kernel, const Instruction& call, std::span<int64_t> registers) {
  const SmallArray<int64_t, 32> slots(kernel.signature()->slot_count());
  const SmallArray<int64_t, 32> table(call.results.size());
  const auto rest = std::ranges::transform(call.operands, slots.begin(),
                                           [&](uint32_t operand) { return registers[operand]; });
  *rest.out = reinterpret_cast<int64_t>(table.data());
  const ScratchScope scratch;
  kernel.run(slots);
  for (size_t i = 0; i < call.results.size(); ++i) registers[call.results[i]] = table[i];
}

void allocate_on_host(const Instruction& instruction, std::span<int64_t> registers) {
  const std::vector<int64_t> offsets = place(instruction.temporaries, registers);
  const auto block = reinterpret_cast<int64_t>(push_scratch(offsets.back()));
  registers[instruction.results[0]] = block;
  for (size_t i = 0; i < instruction.temporaries.size(); ++i)
    registers[instruction.temporaries[i].address] = block + offsets[i];
}

/// OpenCL has no pointers into a buffer, so on a GPU each temporary gets a whole block: the
/// smallest free one that is large enough, or else a new one.
void allocate_on_gpu(const Instruction& instruction, std::span<int64_t> registers,
                     gpu::DeviceScope& scope) {
  struct Block {
    int64_t address, bytes;
    uint32_t last;
  };
  registers[instruction.results[0]] = reinterpret_cast<int64_t>(scope.push(0));
  std::vector<Block> blocks;  // The smallest first.
  for (const Temporary& temporary : instruction.temporaries) {
    const int64_t bytes = registers[temporary.bytes];
    const auto large_enough = std::ranges::lower_bound(blocks, bytes, {}, &Block::bytes);
    auto block = std::find_if(large_enough, blocks.end(),
                              [&](const Block& b) { return b.last < temporary.first; });
    if (block == blocks.end())
      block = blocks.insert(large_enough, {reinterpret_cast<int64_t>(scope.push(bytes)), bytes, 0});
    block->last = temporary.last;
    registers[temporary.address] = block->address;
  }
}

}  // namespace

std::vector<int64_t> place(std::span<const Temporary> temporaries,
                           std::span<const int64_t> registers) {
  constexpr int64_t kMaxBytes = int64_t{1} << 60;
  // Tensors that are whole pages apart map to the same sets of the L1 cache, so a kernel that
  // streams through more of them than the cache has ways would miss at each step. Padding after
  // each tensor of a round size staggers them.
  constexpr int64_t kConflictStride = 1024;
  constexpr int64_t kPadding = 192;
  const auto bytes = [&](size_t i) {
    const int64_t size = registers[temporaries[i].bytes];
    return size > kConflictStride && size % kConflictStride == 0 ? size + kPadding : size;
  };
  std::vector<int64_t> offsets;
  std::vector<size_t> live;  // Indices of temporaries, sorted by offset.
  int64_t top = 0;
  for (size_t fresh = 0; fresh < temporaries.size(); ++fresh) {
    std::erase_if(live, [&](size_t i) { return temporaries[i].last < temporaries[fresh].first; });
    int64_t start = 0;
    auto next = live.begin();
    for (; next != live.end() && offsets[*next] - start < bytes(fresh); ++next)
      start = round_up(offsets[*next] + bytes(*next));
    if (start > kMaxBytes || bytes(fresh) < 0 || bytes(fresh) > kMaxBytes)
      fail(ErrorKind::kMemory, "the model's temporaries are too large");
    offsets.push_back(start);
    top = std::max(top, start + bytes(fresh));
    live.insert(next, fresh);
  }
  offsets.push_back(top);
  return offsets;
}

bool Routine::fits(std::span<const Ref<Kernel>> kernels) const {
  const auto is_register = [this](uint32_t number) { return number < presets.size(); };
  return std::ranges::all_of(instructions, [&](const Instruction& i) {
    const auto has_registers = [&](const Temporary& t) {
      return is_register(t.address) && is_register(t.bytes);
    };
    if (!std::ranges::all_of(i.operands, is_register) ||
        !std::ranges::all_of(i.results, is_register) ||
        !std::ranges::all_of(i.temporaries, has_registers))
      return false;
    switch (i.op) {
      case Op::kCall:
      case Op::kSize:
        return i.target < kernels.size() &&
               i.operands.size() < kernels[i.target]->signature()->slot_count();
      case Op::kPlace: return i.results.size() == 1;
      case Op::kRelease:
      case Op::kBranch: return i.operands.size() == 1;
      case Op::kLoop: return i.operands.size() == 2;
    }
    return false;
  });
}

void Routine::execute(std::span<const Ref<Kernel>> kernels, std::span<int64_t> registers,
                      Device device, Timeline* timeline) const {
  const ScratchScope blocks;
  gpu::DeviceScope on_gpu(device);
  for (size_t next = 0; next < instructions.size();) {
    const size_t position = next++;
    const Instruction& instruction = instructions[position];
    const bool is_timed = timeline && instruction.op == Op::kCall;
    const double start = is_timed ? monotonic_seconds() : 0;
    switch (instruction.op) {
      case Op::kCall:
      case Op::kSize: run_kernel(*kernels[instruction.target], instruction, registers); break;
      case Op::kPlace:
        if (device.is_host()) {
          allocate_on_host(instruction, registers);
        } else {
          allocate_on_gpu(instruction, registers, on_gpu);
        }
        break;
      case Op::kRelease: {
        auto* block = std::bit_cast<void*>(registers[instruction.operands[0]]);
        if (device.is_host()) {
          pop_scratch(block);
        } else {
          on_gpu.pop(block);
        }
        break;
      }
      case Op::kBranch:
        if (registers[instruction.operands[0]] == 0) next = instruction.target;
        break;
      case Op::kLoop: {
        const int64_t counter = ++registers[instruction.operands[0]];
        const int64_t extent = registers[instruction.operands[1]];
        if (counter < extent) next = instruction.target;
        break;
      }
    }
    if (!is_timed) continue;
    device.synchronize();
    timeline->push_back({position, start, monotonic_seconds() - start});
  }
}

}  // namespace tenloom
