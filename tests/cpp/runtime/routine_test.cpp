#include "runtime/routine.h"

#include <set>

#include "runtime_support.h"

namespace tenloom::testing {
namespace {

TEST(Routine, ReusesTheBlockOnceATemporaryIsDead) {
  // The first temporary lives to the end, and the others form a chain.
  const std::vector<Temporary> temporaries{
      {0, 0, 0, 5}, {0, 1, 1, 2}, {0, 2, 2, 3}, {0, 3, 3, 4}, {0, 4, 4, 5}};
  const std::vector<int64_t> bytes{128, 256, 128, 256, 512};
  const std::vector<int64_t> offsets_and_size{0, 128, 384, 128, 384, 896};
  EXPECT_EQ(place(temporaries, bytes), offsets_and_size);
}

TEST(Routine, KeepsTemporariesOfWholePagesInDifferentCacheSets) {
  const std::vector<Temporary> temporaries(12, Temporary{0, 0, 0, 1});
  std::set<int64_t> sets;
  for (const int64_t offset : place(temporaries, std::vector<int64_t>{81920}))
    sets.insert(offset % 4096 / 64);
  EXPECT_GE(sets.size(), temporaries.size());
}

TEST(Routine, LoopsAndBranches) {
  using Op = Instruction::Op;
  // Registers: a counter, its limit, the total, and a condition that is false.
  const KernelCode add{nullptr, [](int64_t* slots) {
                         *std::bit_cast<int64_t*>(slots[2]) = slots[0] + slots[1];
                         return 0;
                       }};
  const Signature three_slots{"add", std::vector<Parameter>(3), {}, 0, {}, {}};
  const std::vector<Ref<Kernel>> kernels{make_ref<Kernel>(three_slots, add, nullptr)};
  const Routine routine{{{Op::kSize, 0, {0, 2}, {2}},
                         {Op::kLoop, 0, {0, 1}},
                         {Op::kBranch, 4, {3}},
                         {Op::kSize, 0, {2, 2}, {2}}},
                        {0, 10, 0, 0}};
  ASSERT_TRUE(routine.fits(kernels));
  std::vector<int64_t> registers = routine.presets;
  routine.execute(kernels, registers, Device());
  EXPECT_EQ(registers[2], 45);
  EXPECT_FALSE((Routine{{{Op::kBranch, 0, {4}}}, routine.presets}.fits(kernels)));
}

}  // namespace
}  // namespace tenloom::testing
