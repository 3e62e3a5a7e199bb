#include "schedule/schedule.h"

#include "ir/traverse.h"
#include "support.h"

namespace tenloom::testing {
namespace {

using namespace ir;
using schedule::Padding;

/// A matmul whose sizes divide nothing.
class Primitives : public ::testing::Test {
 public:
  void expect_same_answer() const {
    const auto scheduled = with(*func, [this](PrimFunc& f) { f.body = s.root(); });
    expect_matmul(*compile(scheduled, Target::host(), false), 13, 21, 10);
  }

  Expr load_of(const std::string& buffer) const {
    Expr found;
    for_each<Load>(s.nest("C").body, [&](const Load& read) {
      if (read.buffer->name == buffer) found = &read;
    });
    return found;
  }

  PrimFuncRef func = matmul(int32(13), int32(21), int32(10));
  schedule::Schedule s{func->body};
  VarRef i = s.nest("C").loops[0].var;
  VarRef j = s.nest("C").loops[1].var;
  VarRef k = s.nest("C").loops[2].var;
};

TEST_F(Primitives, LoopsInAnyOrderAndMode) {
  const auto [outer, inner] = s.split(s.fuse({i, j}), index_constant(8));
  const auto [blocks, steps] = s.split(k, index_constant(3));
  expect_same_answer();
  s.reorder({steps, outer, blocks, inner});
  expect_same_answer();
  s.set_mode(outer, LoopKind::kParallel);
  s.set_mode(blocks, LoopKind::kUnrolled);
  s.set_mode(inner, LoopKind::kVectorized);
  expect_same_answer();
  s.specialize(inner, {eq(blocks, 0)});
  expect_same_answer();
}

TEST_F(Primitives, StageAccumulateAndPad) {
  const auto [vectors, lane] = s.split(j, index_constant(8));
  const auto [tiles, row] = s.split(i, index_constant(4));
  s.reorder({vectors, tiles, k, row, lane});
  s.set_mode(lane, LoopKind::kVectorized);
  const std::string packer = s.stage("C", load_of("B"), tiles, "global");
  s.pad(packer, s.nest(packer).loops.back().var, Padding::kZeroLoads);
  expect_same_answer();
  s.accumulate("C", k, "local");
  expect_same_answer();
  s.pad("C", lane, Padding::kZeroLoads);
  s.pad("C", row, Padding::kRepeatLast);
  EXPECT_TRUE(s.nest("C").guards.empty());
  expect_same_answer();
}

TEST_F(Primitives, AReductionRunsInParallelOnceItHasAccumulators) {
  const auto [blocks, steps] = s.split(k, index_constant(4));
  s.reorder({blocks, i, j, steps});
  schedule::Schedule checked(with(*func, [this](PrimFunc& f) { f.body = s.root(); }));
  EXPECT_ERROR(checked.set_mode(blocks, LoopKind::kParallel), "block 'C' reduces over loop 'k_o'");
  s.accumulate("C", blocks, "global", {blocks});
  s.set_mode(blocks, LoopKind::kParallel);
  s.set_mode(steps, LoopKind::kVectorized);
  expect_same_answer();
}

TEST_F(Primitives, IllegalStepsAreRefusedAndChangeNothing) {
  const Stmt before = s.root();
  EXPECT_ERROR(s.split(i, index_constant(0)), "ScheduleError: split: the factor 0 for loop 'i'");
  EXPECT_ERROR(s.fuse({i, k}), "loop 'k' of block 'C' must be serial and directly inside");
  EXPECT_ERROR(s.fuse({j, k}), "reduces over only some");
  EXPECT_ERROR(s.reorder({i, i}), "listed twice");
  EXPECT_ERROR(s.pad("C", j, Padding::kZeroLoads), "would change 'C'");
  EXPECT_ERROR(s.stage("C", load_of("A") + 1, i, "global"), "does not always evaluate");
  EXPECT_ERROR(s.nest("D"), "one block named 'D'");
  EXPECT_TRUE(s.root() == before);
  s.split(i, index_constant(2));
  EXPECT_ERROR(s.reorder({i, j}), "loop 'i' is gone");
}

}  // namespace
}  // namespace tenloom::testing
