// A functional model of the Versatile Tensor Accelerator. It counts work, and not cycles.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tenloom::contrib::vta {

inline constexpr int64_t kBlock = 16;

enum class Memory : uint8_t { kMicroOps, kWeights, kInputs, kAccumulators };
enum class AluOp : uint8_t { kMin, kMax, kAdd, kShiftRight };

/// The three tiles that a micro-op names in on-chip memory, at the positions below.
using TileIndices = std::array<int64_t, 3>;
inline constexpr size_t kDestination = 0;  // An accumulator.
inline constexpr size_t kSource = 1;       // An input for GEMM, and an accumulator for the ALU.
inline constexpr size_t kWeight = 2;

/// A 2D DMA transfer: strided rows of tiles in main memory, which are contiguous on the chip. A
/// load pads them with zeros on each side.
struct Transfer {
  int64_t on_chip = 0;
  int64_t first_byte = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t top = 0, bottom = 0, left = 0, right = 0;
};

struct Loop {
  int64_t extent = 1;
  TileIndices steps{};
};

/// The two loops of a GEMM or ALU instruction, around a range of the micro-op memory.
struct Sweep {
  Loop outer;
  Loop inner;
  int64_t first_micro_op = 0;
  int64_t micro_ops = 0;
};

struct Counters {
  std::array<int64_t, 4> bytes_loaded{};  // By Memory.
  int64_t bytes_stored = 0;
  int64_t gemm = 0;
  int64_t alu = 0;
};

/// Each instruction throws, and changes nothing, if it would reach outside a memory.
class Simulator {
 public:
  static constexpr int64_t kMicroOps = 8192;

  void load(Memory memory, std::span<const std::byte> main_memory, const Transfer& transfer);
  void load_micro_ops(int64_t first, std::span<const TileIndices> micro_ops);
  /// Stores the low 8 bits of each accumulator.
  void store(std::span<std::byte> main_memory, const Transfer& transfer);
  /// Adds input times transposed weights to the accumulators, or with `resets` zeroes them.
  void gemm(const Sweep& sweep, bool resets);
  /// The second operand is `immediate`, unless that is null.
  void alu(const Sweep& sweep, AluOp op, const int64_t* immediate);

  Counters counters;
  bool computes = true;  // If not, it only counts.

 private:
  using InputTile = std::array<int8_t, kBlock>;
  using WeightTile = std::array<InputTile, kBlock>;
  using AccumulatorTile = std::array<int32_t, kBlock>;

  template <class Step>
  int64_t for_each_step(const Sweep& sweep, const TileIndices& limits, const Step& step) const;

  std::vector<TileIndices> micro_ops_ = std::vector<TileIndices>(kMicroOps);
  std::vector<WeightTile> weights_ = std::vector<WeightTile>(1024);
  std::vector<InputTile> inputs_ = std::vector<InputTile>(2048);
  std::vector<AccumulatorTile> accumulators_ = std::vector<AccumulatorTile>(2048);
};

}  // namespace tenloom::contrib::vta
