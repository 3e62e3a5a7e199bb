// The global functions through which kernels drive the simulated accelerator. Each thread has a
// chip of its own, and all add to one profile.
#include <map>
#include <mutex>

#include "contrib/library.h"
#include "contrib/vta_simulator.h"
#include "runtime/text.h"

namespace tenloom::contrib::vta {
namespace {

struct Profile {
  std::mutex lock;
  Counters totals;
  bool computes = true;
};

Profile& profile() {
  static Profile instance;
  return instance;
}

class Driver {
 public:
  /// Issues instructions, and adds them to the profile.
  template <class Instructions>
  void run(const Instructions& instructions) {
    chip_.counters = {};
    {
      const std::scoped_lock locked(profile().lock);
      chip_.computes = profile().computes;
    }
    instructions(chip_);
    const std::scoped_lock locked(profile().lock);
    Counters& totals = profile().totals;
    for (size_t i = 0; i < totals.bytes_loaded.size(); ++i)
      totals.bytes_loaded[i] += chip_.counters.bytes_loaded[i];
    totals.bytes_stored += chip_.counters.bytes_stored;
    totals.gemm += chip_.counters.gemm;
    totals.alu += chip_.counters.alu;
  }

  void forget_micro_ops() {
    resident_.clear();
    used_ = 0;
  }

  /// `nest` is the first three tile indices, and then for each loop its extent and its three steps.
  /// The last two loops are the instruction's own. The others are unrolled into micro-ops, which
  /// are loaded once for each `kind` of instruction.
  Sweep sweep_of(Args nest, int64_t kind) {
    const auto indices_at = [&](size_t i) {
      return TileIndices{nest[i].as_int(), nest[i + 1].as_int(), nest[i + 2].as_int()};
    };
    if (nest.size() % 4 != 3)
      fail(ErrorKind::kType, "expected three places, and four numbers for each loop");
    std::vector<Loop> loops(2);  // Unit loops, in case the nest has fewer than two.
    for (size_t i = 3; i < nest.size(); i += 4)
      loops.push_back({nest[i].as_int(), indices_at(i + 1)});
    std::vector<TileIndices> micro_ops{indices_at(0)};
    for (size_t i = 0; i + 2 < loops.size(); ++i) micro_ops = unrolled(micro_ops, loops[i]);
    const int64_t count = std::ssize(micro_ops);
    auto found = resident_.find({kind, micro_ops});
    if (found == resident_.end()) {
      if (used_ + count > Simulator::kMicroOps) forget_micro_ops();
      chip_.load_micro_ops(used_, micro_ops);
      found = resident_.emplace(std::pair(kind, micro_ops), used_).first;
      used_ += count;
    }
    return {loops[loops.size() - 2], loops.back(), found->second, count};
  }

 private:
  static std::vector<TileIndices> unrolled(const std::vector<TileIndices>& micro_ops,
                                           const Loop& loop) {
    std::vector<TileIndices> all;
    for (TileIndices indices : micro_ops) {
      for (int64_t i = 0; i < loop.extent; ++i) {
        if (std::ssize(all) == Simulator::kMicroOps)
          fail(ErrorKind::kValue, "the loops need more than ", all.size(), " micro-ops");
        all.push_back(indices);
        for (size_t k = 0; k < indices.size(); ++k)
          indices[k] += static_cast<int32_t>(loop.steps[k]);
      }
    }
    return all;
  }

  Simulator chip_;
  /// For each kind of instruction and list of micro-ops, where the list starts on the chip.
  std::map<std::pair<int64_t, std::vector<TileIndices>>, int64_t> resident_;
  int64_t used_ = 0;
};

Driver& driver() {
  thread_local Driver own;
  return own;
}

template <class Enum>
Enum numbered(const Any& number, Enum last) {
  if (number.as_int() < 0 || number.as_int() > static_cast<int64_t>(last))
    fail(ErrorKind::kValue, "no memory or operation has the number ", number.as_int());
  return static_cast<Enum>(number.as_int());
}

std::span<std::byte> bytes_of(const Ref<Tensor>& tensor) {
  return {static_cast<std::byte*>(tensor->data()), static_cast<size_t>(tensor->byte_size())};
}

/// From (tensor, first byte, tile on the chip, rows, columns, row stride).
Transfer transfer_of(Args args) {
  return {args[2].as_int(), args[1].as_int(), args[3].as_int(), args[4].as_int(), args[5].as_int()};
}

/// (the transfer..., memory, top, bottom, left, right)
void load(Args args) {
  Transfer t = transfer_of(args);
  t.top = args[7].as_int();
  t.bottom = args[8].as_int();
  t.left = args[9].as_int();
  t.right = args[10].as_int();
  driver().run([&](Simulator& chip) {
    chip.load(numbered(args[6], Memory::kAccumulators),
              bytes_of(compact_tensor(args, 0, Use::kRead)), t);
  });
}

void store(Args args) {
  driver().run([&](Simulator& chip) {
    chip.store(bytes_of(compact_tensor(args, 0, Use::kWrite)), transfer_of(args));
  });
}

/// (resets, the nest...)
void gemm(Args args) {
  const bool resets = args[0].as_int() != 0;
  // These kinds are negative, since an ALU instruction's kind is the number of its operation.
  const int64_t kind = resets ? -2 : -1;
  driver().run(
      [&](Simulator& chip) { chip.gemm(driver().sweep_of(args.subspan(1), kind), resets); });
}

/// (operation, has an immediate, the immediate, the nest...)
void alu(Args args) {
  const AluOp op = numbered(args[0], AluOp::kShiftRight);
  const int64_t immediate = args[2].as_int();
  driver().run([&](Simulator& chip) {
    chip.alu(driver().sweep_of(args.subspan(3), args[0].as_int()), op,
             args[1].as_int() != 0 ? &immediate : nullptr);
  });
}

Any status(Args /*unused*/) {
  const std::scoped_lock locked(profile().lock);
  const Counters& c = profile().totals;
  const auto loaded = [&](Memory memory) { return c.bytes_loaded[static_cast<size_t>(memory)]; };
  return concat(R"({"uop_load_nbytes": )", loaded(Memory::kMicroOps), R"(, "wgt_load_nbytes": )",
                loaded(Memory::kWeights), R"(, "inp_load_nbytes": )", loaded(Memory::kInputs),
                R"(, "acc_load_nbytes": )", loaded(Memory::kAccumulators),
                R"(, "out_store_nbytes": )", c.bytes_stored, R"(, "gemm_counter": )", c.gemm,
                R"(, "alu_counter": )", c.alu, '}');
}

void clear(Args /*unused*/) {
  const std::scoped_lock locked(profile().lock);
  profile().totals = {};
}

void set_debug_mode(Args args) {
  const std::scoped_lock locked(profile().lock);
  profile().computes = (args[0].as_int() & 1) == 0;
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const Library kVta{
    {"vta.begin", 0, without_result([](Args /*unused*/) { driver().forget_micro_ops(); })},
    {"vta.load", 11, without_result(load)},
    {"vta.store", 6, without_result(store)},
    {"vta.gemm", 4, without_result(gemm)},
    {"vta.alu", 6, without_result(alu)},
    {"vta.simulator.profiler_status", 0, status},
    {"vta.simulator.profiler_clear", 0, without_result(clear)},
    {"vta.simulator.profiler_debug_mode", 1, without_result(set_debug_mode)},
};

}  // namespace
}  // namespace tenloom::contrib::vta
