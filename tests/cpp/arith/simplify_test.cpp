#include "arith/simplify.h"

#include <array>
#include <random>

#include "arith/evaluate.h"
#include "support.h"

namespace tenloom::testing {
namespace {

using namespace ir;

/// A size, a scalar of either sign, and three loops.
class Simplify : public ::testing::Test {
 public:
  Simplify() {
    facts.assume_range(i, n);
    facts.assume_range(j, index_constant(8));
    facts.assume_range(k, index_constant(4));
  }

  std::string simplified(const Expr& e) { return to_string(arith::simplify(e, facts)); }

  int64_t pick(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  }

  Values random_point() {
    const int64_t size = pick(1, 12);
    return {{n, size}, {s, pick(-9, 9)}, {i, pick(0, size - 1)}, {j, pick(0, 7)}, {k, pick(0, 3)}};
  }

  Expr random_leaf(DType dtype) {
    constexpr std::array kNumbers{-3, -1, 0, 1, 2, 3, 4, 7, 8, 16, 32};
    if (pick(0, 2) == 0) return constant(dtype, kNumbers[pick(0, kNumbers.size() - 1)]);
    return cast(dtype, std::array{n, s, i, j, k}[pick(0, 4)]);
  }

  Expr random_integer(DType dtype, int depth) {
    using enum BinaryOp;
    constexpr std::array kOps{kAdd,      kAdd,      kAdd, kSub, kMul, kMul, kFloorDiv, kFloorDiv,
                              kFloorMod, kFloorMod, kDiv, kMod, kMin, kMax, kAnd};
    if (depth == 0) return random_leaf(dtype);
    const Expr a = random_integer(dtype, depth - 1);
    const Expr b = random_integer(dtype, pick(0, 1) == 0 ? 0 : depth - 1);
    switch (pick(0, 15)) {
      case 0: return if_then_else(random_condition(dtype, depth - 1), a, b);
      case 1: return a / b * b + a % b;
      case 2: return pick(0, 1) == 0 ? a >> pick(0, 3) : a << pick(0, 3);
      case 3: return cast(dtype, cast(kInt8, a));
      default: return binary(kOps[pick(0, kOps.size() - 1)], a, b);
    }
  }

  Expr random_condition(DType dtype, int depth) {
    using enum BinaryOp;
    if (depth > 0 && pick(0, 4) == 0) {
      const Expr first = random_condition(dtype, depth - 1);
      return binary(pick(0, 1) == 0 ? kAnd : kOr, first,
                    logical_not(random_condition(dtype, depth - 1)));
    }
    const Expr a = random_integer(dtype, depth);
    return binary(std::array{kLt, kLt, kLe, kEq, kNe}[pick(0, 4)], a,
                  random_integer(dtype, depth / 2));
  }

  std::mt19937_64 random{7};
  VarRef n = make<Var>(kIndex, "n", kInt32, true);
  VarRef s = make_var("s");
  VarRef i = make_var("i");
  VarRef j = make_var("j");
  VarRef k = make_var("k");
  arith::Facts facts;
};

TEST_F(Simplify, KeepsTheValueOfRandomExpressionsUnderRandomAssumptions) {
  int changed = 0;
  for (int trial = 0; trial < 12000; ++trial) {
    const DType dtype = std::array{kIndex, kIndex, kIndex, kInt8, kUInt32, kInt64}[trial % 6];
    const Expr assumed = random_condition(kIndex, 1);
    const Expr e = trial % 5 == 0 ? random_condition(dtype, 2) : random_integer(dtype, 3);
    const arith::Facts::Scope scope(facts);
    facts.assume(assumed);
    const Expr result = arith::simplify(e, facts);
    const arith::Interval range = facts.bounds(e);
    changed += result->size < e->size ? 1 : 0;
    for (int point = 0; point < 12; ++point) {
      const Values values = random_point();
      if (evaluate(assumed, values) == 0) continue;
      const Number value = evaluate(e, values);
      ASSERT_EQ(evaluate(result, values), value) << concat(e, " -> ", result, " given ", assumed);
      ASSERT_TRUE(value >= range.lo && value <= range.hi) << concat(e, " given ", assumed);
    }
  }
  EXPECT_GT(changed, 3000);
}

TEST_F(Simplify, Indices) {
  EXPECT_EQ(simplified((k + i * 16) - i * 16), "k");
  EXPECT_EQ(simplified((i * 8 + j) / 8), "i");
  EXPECT_EQ(simplified((i * 8 + j) % 8), "j");
  EXPECT_EQ(simplified((j * 4 + k) / 8), "j // 2");
  EXPECT_EQ(simplified(s / 4 / 2), "s // 8");
  EXPECT_EQ(simplified(s % 8 % 4), "s % 4");
  EXPECT_EQ(simplified((j * n + i) / n), "j");
  EXPECT_EQ(simplified(s / n * n + s % n), "s");
  EXPECT_EQ(simplified((s / 3 / n * n + s / 3 % n) * 3 + s % 3), "s");
  EXPECT_EQ(simplified(min(i + 1, n)), "i + 1");
}

TEST_F(Simplify, Proofs) {
  EXPECT_TRUE(arith::can_prove(lt(j * n + i, 8 * n), facts));
  EXPECT_TRUE(arith::can_prove(lt(i / 4, ceil_div(n, 4)), facts));
  EXPECT_TRUE(arith::can_prove(le(n, ceil_div(n, 6) * 6), facts));
  EXPECT_FALSE(arith::can_prove(lt(i + 1, n), facts));
  facts.assume(lt(i * 4 + k, n));
  EXPECT_TRUE(arith::can_prove(lt(i * 4, n), facts));
}

TEST_F(Simplify, DataIsNotAnIndex) {
  const Expr x = make_var("x", kInt32);
  EXPECT_EQ(simplified(x * 4 / 4), "x * 4 // 4");
  EXPECT_EQ(simplified(lt(x, x + 1)), "x < x + 1");
  EXPECT_EQ(simplified(lt(cast(kInt32, j), 8)), "True");
  const Expr f = make_var("f", kFloat32);
  EXPECT_EQ(simplified(f - f), "f - f");
}

}  // namespace
}  // namespace tenloom::testing
