#include "runtime/routine.h"

#include "runtime_support.h"

namespace tenloom::testing {
namespace {

TEST(Routine, ReusesTheBlockOnceATemporaryIsDead) {
  // The first temporary lives to the end, and the others form a chain.
  const std::vector<Temporary> temporaries{
      {0, 0, 0, 5}, {0, 1, 1, 2}, {0, 2, 2, 3}, {0, 3, 3, 4}, {0, 4, 4, 5}};
  const std::vector<int64_t> bytes{1024, 2048, 1024, 2048, 4096};
  const std::vector<int64_t> offsets_and_size{0, 1024, 3072, 1024, 3072, 7168};
  EXPECT_EQ(place(temporaries, bytes), offsets_and_size);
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
  routine.follow(kernels, registers);
  EXPECT_EQ(registers[2], 45);
  EXPECT_FALSE((Routine{{{Op::kBranch, 0, {4}}}, routine.presets}.fits(kernels)));
}

}  // namespace
}  // namespace tenloom::testing
