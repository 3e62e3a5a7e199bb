// Checks and executes the accelerator's instructions: loads, stores, GEMM and ALU operations.
#include "contrib/vta_simulator.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/text.h"

namespace tenloom::contrib::vta {
namespace {

constexpr int64_t kMicroOpBytes = 4;
constexpr int64_t kNoLimit = INT64_MAX;

void require_field(std::string_view name, int64_t value, int bits) {
  if (value < 0 || value >= int64_t{1} << bits)
    fail(ErrorKind::kValue, "an instruction has ", bits, " bits for ", name, ", which cannot hold ",
         value);
}

void require_inside(std::string_view memory, int64_t first, int64_t count, int64_t size) {
  if (count > 0 && (first < 0 || first > size - count))
    fail(ErrorKind::kIndex, count, " from ", first, " on are outside the ", size, ' ', memory);
}

void check(const Transfer& t, int64_t tile_bytes, int64_t main_bytes, int64_t tiles) {
  for (const int64_t size : {t.rows, t.columns, t.row_stride}) require_field("a size", size, 16);
  for (const int64_t size : {t.top, t.bottom, t.left, t.right}) require_field("a padding", size, 4);
  require_inside("tiles on the chip", t.on_chip,
                 (t.top + t.rows + t.bottom) * (t.left + t.columns + t.right), tiles);
  if (t.rows * t.columns > 0)
    require_inside("bytes of the tensor", t.first_byte,
                   ((t.rows - 1) * t.row_stride + t.columns) * tile_bytes, main_bytes);
}

/// Returns the bytes that came from main memory.
template <class Tile>
int64_t load_into(std::vector<Tile>& tiles, std::span<const std::byte> main_memory,
                  const Transfer& t) {
  constexpr int64_t kBytes = sizeof(Tile);
  check(t, kBytes, std::ssize(main_memory), std::ssize(tiles));
  const int64_t width = t.left + t.columns + t.right;
  for (int64_t i = 0; i < (t.top + t.rows + t.bottom) * width; ++i) tiles[t.on_chip + i] = {};
  for (int64_t row = 0; row < t.rows && t.columns > 0; ++row) {
    std::memcpy(&tiles[t.on_chip + (t.top + row) * width + t.left],
                &main_memory[t.first_byte + row * t.row_stride * kBytes], t.columns * kBytes);
  }
  return t.rows * t.columns * kBytes;
}

int32_t wrapped(int64_t value) { return static_cast<int32_t>(value); }

int32_t apply(AluOp op, int32_t a, int32_t b) {
  switch (op) {
    case AluOp::kMin: return std::min(a, b);
    case AluOp::kMax: return std::max(a, b);
    case AluOp::kAdd: return wrapped(int64_t{a} + b);
    case AluOp::kShiftRight:
      return b >= 0 ? a >> std::min(b, 31) : wrapped(int64_t{a} << -std::max(b, -32));
  }
  return a;
}

}  // namespace

void Simulator::load(Memory memory, std::span<const std::byte> main_memory,
                     const Transfer& transfer) {
  int64_t& loaded = counters.bytes_loaded[static_cast<size_t>(memory)];
  switch (memory) {
    case Memory::kWeights: loaded += load_into(weights_, main_memory, transfer); break;
    case Memory::kInputs: loaded += load_into(inputs_, main_memory, transfer); break;
    case Memory::kAccumulators: loaded += load_into(accumulators_, main_memory, transfer); break;
    case Memory::kMicroOps: fail(ErrorKind::kValue, "the driver loads the micro-ops");
  }
}

void Simulator::load_micro_ops(int64_t first, std::span<const TileIndices> micro_ops) {
  require_inside("micro-ops", first, std::ssize(micro_ops), kMicroOps);
  for (const TileIndices& indices : micro_ops) {
    for (const int64_t place : indices) require_field("the place of a tile", place, 11);
  }
  std::ranges::copy(micro_ops, micro_ops_.begin() + first);
  counters.bytes_loaded[static_cast<size_t>(Memory::kMicroOps)] +=
      std::ssize(micro_ops) * kMicroOpBytes;
}

void Simulator::store(std::span<std::byte> main_memory, const Transfer& transfer) {
  check(transfer, kBlock, std::ssize(main_memory), std::ssize(accumulators_));
  const int64_t count = transfer.rows * transfer.columns;
  for (int64_t i = 0; i < count && computes; ++i) {
    const int64_t tile = i / transfer.columns * transfer.row_stride + i % transfer.columns;
    std::ranges::transform(accumulators_[transfer.on_chip + i],
                           &main_memory[transfer.first_byte + tile * kBlock],
                           [](int32_t value) { return static_cast<std::byte>(value); });
  }
  counters.bytes_stored += count * kBlock;
}

/// Checks the sweep's tile indices against `limits`, and runs `step` on each of its micro-ops in
/// each iteration. Returns the number of steps.
template <class Step>
int64_t Simulator::for_each_step(const Sweep& sweep, const TileIndices& limits,
                                 const Step& step) const {
  for (const Loop& loop : {sweep.outer, sweep.inner}) {
    require_field("a loop's extent", loop.extent, 14);
    for (const int64_t size : loop.steps) require_field("a loop's step", size, 11);
  }
  require_inside("micro-ops", sweep.first_micro_op, sweep.micro_ops, kMicroOps);
  const int64_t count = sweep.outer.extent * sweep.inner.extent * sweep.micro_ops;
  if (count <= 0) return 0;
  const auto micro_ops = std::span(micro_ops_).subspan(sweep.first_micro_op, sweep.micro_ops);
  const auto moved = [&](TileIndices indices, int64_t i, int64_t j) {
    for (size_t k = 0; k < indices.size(); ++k)
      indices[k] += i * sweep.outer.steps[k] + j * sweep.inner.steps[k];
    return indices;
  };
  for (const TileIndices& first : micro_ops) {
    const TileIndices last = moved(first, sweep.outer.extent - 1, sweep.inner.extent - 1);
    for (size_t k = 0; k < last.size(); ++k)
      require_inside("tiles on the chip", last[k], 1, limits[k]);
  }
  for (int64_t i = 0; i < sweep.outer.extent && computes; ++i) {
    for (int64_t j = 0; j < sweep.inner.extent; ++j) {
      for (const TileIndices& first : micro_ops) step(moved(first, i, j));
    }
  }
  return count;
}

void Simulator::gemm(const Sweep& sweep, bool resets) {
  if (resets) {
    for_each_step(sweep, {std::ssize(accumulators_), kNoLimit, kNoLimit},
                  [this](const TileIndices& at) { accumulators_[at[kDestination]] = {}; });
    return;
  }
  const TileIndices limits{std::ssize(accumulators_), std::ssize(inputs_), std::ssize(weights_)};
  counters.gemm += for_each_step(sweep, limits, [this](const TileIndices& at) {
    for (int64_t out = 0; out < kBlock; ++out) {
      int32_t dot = 0;
      for (int64_t in = 0; in < kBlock; ++in)
        dot += inputs_[at[kSource]][in] * weights_[at[kWeight]][out][in];
      accumulators_[at[kDestination]][out] =
          apply(AluOp::kAdd, accumulators_[at[kDestination]][out], dot);
    }
  });
}

void Simulator::alu(const Sweep& sweep, AluOp op, const int64_t* immediate) {
  if (immediate && !std::in_range<int16_t>(*immediate))
    fail(ErrorKind::kValue, "an immediate has 16 bits, which cannot hold ", *immediate);
  const int64_t tiles = std::ssize(accumulators_);
  counters.alu += for_each_step(
      sweep, {tiles, immediate ? kNoLimit : tiles, kNoLimit}, [&](const TileIndices& at) {
        for (int64_t lane = 0; lane < kBlock; ++lane) {
          int32_t& value = accumulators_[at[kDestination]][lane];
          value =
              apply(op, value, immediate ? wrapped(*immediate) : accumulators_[at[kSource]][lane]);
        }
      });
}

}  // namespace tenloom::contrib::vta
