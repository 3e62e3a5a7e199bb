#include "ir/compare.h"
#include "ir/index.h"
#include "ir/json.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "lower/lower.h"
#include "support.h"

namespace tenloom::testing {
namespace {

using namespace ir;

PrimFuncRef function(const std::vector<NodeRef>& params, const Stmt& body) {
  return make<PrimFunc>("main", params, Requirements{}, body);
}

TEST(Verifier, NamesWhatIsWrong) {
  const BufferRef a = make<Buffer>("A", kFloat32, Exprs{index_constant(4)}, "global");
  const VarRef i = make_var("i");
  const Stmt write = store(a, {i}, constant(kFloat32, 1));
  const auto loop = [&](const Stmt& body) {
    return make<For>(i, index_constant(4), LoopKind::kSerial, body);
  };
  verify(function({a}, sequence({loop(write), loop(write)})));
  EXPECT_ERROR(verify(function({a}, write)), "i is used where it is not defined");
  EXPECT_ERROR(verify(function({}, loop(write))), "is used where it is not defined");
  EXPECT_ERROR(verify(function({a}, loop(loop(write)))), "i is defined again");
  EXPECT_ERROR(verify(function({a}, loop(store(a, {i}, int32(1))))),
               "its dtype is not its buffer's");
  EXPECT_ERROR(verify(function({a}, loop(store(a, {i, i}, load(a, {i}))))),
               "one index for each dimension");
  EXPECT_ERROR(verify_node(*make<Binary>(kInt32, BinaryOp::kAdd, int32(1), i)), "differ in dtype");
}

TEST(Printer, UsesOnlyTheParenthesesThatPythonNeeds) {
  const Expr a = make_var("a");
  const Expr b = make_var("b");
  EXPECT_EQ(to_string(a - (b - 1) + a * (b / 2)), "a - (b - 1) + a * (b // 2)");
  EXPECT_EQ(to_string(logical_not(lt(a, b) | eq(a, 1)) & lt(a, 3)),
            "not (a < b or a == 1) and a < 3");
  EXPECT_EQ(to_string(eq(lt(a, b), lt(b, a))), "(a < b) == (b < a)");
}

TEST(Json, KeepsEveryStageOfThePipeline) {
  const PrimFuncRef func = matmul(te::graph::var("m", kInt32), int32(40), int32(9));
  const PrimFuncRef scheduled = driver::scheduled(func, {});
  for (const PrimFuncRef& stage : {func, scheduled, lower::lower(scheduled, Target::host())}) {
    const NodeRef loaded = load_json(save_json(stage));
    EXPECT_TRUE(structural_equal(loaded, stage));
    EXPECT_EQ(structural_hash(loaded), structural_hash(stage));
    EXPECT_EQ(to_string(loaded), to_string(stage));
  }
  EXPECT_FALSE(structural_equal(func, scheduled));
}

TEST(Index, IsExactUnlessItHoldsData) {
  const Expr i = as_data(make_var("i"));
  const Expr x = make_var("x", kInt32);
  EXPECT_EQ(to_string(as_index(i * 65536 + 1)), "i * 65536 + 1");
  EXPECT_TRUE(same(as_index(x * 2), cast(kIndex, x * 2)));
  EXPECT_FALSE(as_index(i * 2).as<Cast>());
  EXPECT_EQ(to_string(as_guard(lt(i, 3) & lt(x, 3))), "i < 3 and x < 3");
}

TEST(Traversal, KeepsWhatDoesNotChange) {
  const VarRef x = make_var("x");
  const VarRef y = make_var("y");
  const Expr kept = y * 2;
  const Expr changed = substitute(x + kept, {{x, y}});
  EXPECT_TRUE(changed.as<Binary>()->b == kept);
  EXPECT_TRUE(free_items(let(x, kept, x + y)) == std::vector<NodeRef>{y});
}

}  // namespace
}  // namespace tenloom::testing
