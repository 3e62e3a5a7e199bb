#include "runtime/model_plan.h"

#include "runtime_support.h"

namespace tenloom::testing {
namespace {

TEST(Routine, ReusesTheArenaOnceATemporaryIsDead) {
  // Operand 0 is given. The first temporary lives to the end, and the others form a chain.
  const Routine routine{{{"", 0, {0, 1}},
                         {"", 0, {1, 2}},
                         {"", 0, {2, 3}},
                         {"", 0, {3, 4}},
                         {"", 0, {4, 5}},
                         {"", 0, {5, 1, 0}}}};
  const std::vector<int64_t> bytes{1024, 2048, 1024, 2048, 4096};
  const std::vector<int64_t> offsets_and_size{0, 1024, 3072, 1024, 3072, 7168};
  EXPECT_EQ(routine.place(1, bytes), offsets_and_size);
}

}  // namespace
}  // namespace tenloom::testing
