#include "arith/rules.h"

#include <array>
#include <random>

#include "arith/evaluate.h"
#include "ir/traverse.h"
#include "support.h"

namespace tenloom::testing {
namespace {

using namespace ir;

/// Half of them are at the edges, where a wrong rule shows.
Number random_value(DType dtype, std::mt19937_64& random) {
  if (dtype.is_float()) {
    constexpr std::array<Number, 7> kEdges{0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN};
    return random() % 2 == 0 ? kEdges[random() % kEdges.size()]
                             : static_cast<Number>(random() % 65) / 4 - 8;
  }
  // An index never overflows.
  if (dtype.is_index()) return static_cast<Number>(random() % 41) - 20;
  const uint64_t edge = (random() % 2) << (dtype.bits - 1);
  return wrapped(dtype, random() % 2 == 0 ? edge + random() % 5 - 2 : random());
}

class EveryRule : public ::testing::TestWithParam<DType> {};

TEST_P(EveryRule, KeepsTheValueOnRandomInputs) {
  std::mt19937_64 random(1);
  ASSERT_FALSE(arith::rules_for(GetParam()).empty());
  for (const arith::Rule& rule : arith::rules_for(GetParam())) {
    for (int trial = 0; trial < 300; ++trial) {
      Values values;
      for (const NodeRef& wildcard : free_items(rule.pattern)) {
        values[wildcard] = random_value(wildcard.as<Var>()->dtype, random);
      }
      ASSERT_PRED2(identical, evaluate(rule.pattern, values), evaluate(rule.replacement, values))
          << to_string(rule.pattern) << " -> " << to_string(rule.replacement);
    }
  }
}

TEST_P(EveryRule, FiresOnItsOwnPattern) {
  for (const arith::Rule& rule : arith::rules_for(GetParam())) {
    Substitution constants;
    Values values;
    for (const NodeRef& wildcard : free_items(rule.pattern)) {
      values[wildcard] = wildcard.as<Var>()->dtype.is_bool() ? 1 : 2 + values.size();
      if (wildcard.as<Var>()->name[0] == 'c')
        constants[wildcard] = constant(GetParam(), static_cast<int64_t>(values[wildcard]));
    }
    const Expr instance = substitute(rule.pattern, constants);
    const Expr rewritten = arith::apply_rules(instance);
    ASSERT_TRUE(rewritten) << to_string(instance);
    EXPECT_LT(rewritten->size, instance->size) << to_string(instance);
    EXPECT_EQ(evaluate(rewritten, values), evaluate(instance, values)) << to_string(instance);
  }
}

INSTANTIATE_TEST_SUITE_P(Simplifier, EveryRule,
                         ::testing::Values(kBool, kIndex, kInt8, kInt16, kInt32, kInt64, kUInt8,
                                           kUInt16, kUInt32, kUInt64, kFloat16, kBFloat16, kFloat32,
                                           kFloat64),
                         [](const auto& test) { return test.param.name(); });

}  // namespace
}  // namespace tenloom::testing
