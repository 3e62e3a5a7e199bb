// The code generator on each kind of instruction that it asks of LLVM, whose versions differ.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <regex>

#include "support.h"

namespace tenloom::testing {
namespace {

using namespace ir;

constexpr int64_t kCount = 37;

/// This CPU, and each older one whose code it can run.
std::vector<Target> runnable_targets() {
  std::vector targets{Target::host()};
  if (Target::host().architecture != "x86_64") return targets;
  for (const char* cpu : {"x86-64", "sandybridge", "x86-64-v3"}) {
    const Target older = Target::from_options("", cpu, "");
    if (older.runs_here()) targets.push_back(older);
  }
  return targets;
}

class Codegen : public ::testing::TestWithParam<Target> {
 public:
  /// `formula(input, i)` for each of `count` points.
  template <class Out, class In, class Formula>
  std::vector<Out> map(DType dtype, std::vector<In> input, const Formula& formula,
                       int64_t count = kCount) const {
    const auto x = te::graph::placeholder("x", {int32(std::ssize(input))}, dtype);
    const auto i = te::graph::spatial_axis("i", int32(count));
    const auto y = te::graph::compute(
        "y", {i}, {formula([&](const Expr& at) { return te::graph::read(x, {at}); }, i->var)})[0];
    std::vector<Out> output(count + 1, Out{99});
    (*compile(te::graph::create_prim_func({x, y}), GetParam()))(
        over(input, dtype, {std::ssize(input)}), over(output, y->dtype, {count}));
    EXPECT_EQ(output.back(), Out{99});
    output.pop_back();
    return output;
  }

  template <class T, class Formula>
  static std::vector<T> table(const Formula& formula, int count = kCount) {
    std::vector<T> values(count);
    for (int i = 0; i < count; ++i) values[i] = static_cast<T>(formula(i));
    return values;
  }
};

TEST_P(Codegen, Matmul) {
  expect_matmul(*compile(matmul(int32(37), int32(83), int32(900)), GetParam()), 37, 83, 900);
  expect_matmul(*compile(matmul(int32(9), int32(20), int32(7)), GetParam(), false), 9, 20, 7);
  expect_matmul(*compile(matmul(int32(70), int32(1), int32(300)), GetParam()), 70, 1, 300);
  const auto any = compile(
      matmul(te::graph::var("m", kInt32), te::graph::var("n", kInt32), te::graph::var("k", kInt32)),
      GetParam());
  for (const int64_t n : {0, 1, 17, 40, 137}) expect_matmul(*any, n + 2, n, n * 5);
}

TEST_P(Codegen, MaskedReversedStridedAndGatheredLoads) {
  const auto squares = table<int32_t>([](int i) { return i * i; }, 3 * kCount);
  EXPECT_EQ(
      map<int32_t>(kInt32, squares,
                   [](auto x, const Expr& i) { return x(50 - i) + x(3 * i) + x(x(i) % 11); }),
      table<int32_t>([&](int i) { return squares[50 - i] + 9 * i * i + squares[i * i % 11]; }));
  EXPECT_EQ(
      map<int32_t>(kInt32, squares,
                   [](auto x, const Expr& i) { return if_then_else(lt(2, i), x(i - 3), -1); }),
      table<int32_t>([](int i) { return i > 2 ? (i - 3) * (i - 3) : -1; }));
  EXPECT_ERROR(map<int32_t>(kInt32, squares, [](auto x, const Expr& i) { return x(x(i)); }),
               "IndexError: index 121 is out of bounds for axis 0 of 'x'");
}

TEST_P(Codegen, HalvesConvertWithoutLibraryCalls) {
  const auto quarters = table<float>([](int i) { return 1 + i % 4 * 0.25; });
  for (const auto& [dtype, one, quarter] :
       {std::tuple(kFloat16, 0x3c00, 0x100), std::tuple(kBFloat16, 0x3f80, 0x20)}) {
    const auto bits =
        table<uint16_t>([one = one, quarter = quarter](int i) { return one + i % 4 * quarter; });
    EXPECT_EQ(map<float>(dtype, bits, [](auto x, const Expr& i) { return cast(kFloat32, x(i)); }),
              quarters);
    EXPECT_EQ(
        map<float>(dtype, bits, [](auto x, const Expr&) { return cast(kFloat32, x(int32(0))); })[5],
        1);
    EXPECT_EQ(map<uint16_t>(kFloat32, quarters,
                            [to = dtype](auto x, const Expr& i) { return cast(to, x(i)); }),
              bits);
    const std::vector<double> wide(quarters.begin(), quarters.end());
    EXPECT_EQ(map<double>(dtype, bits, [](auto x, const Expr& i) { return cast(kFloat64, x(i)); }),
              wide);
    EXPECT_EQ(map<uint16_t>(kFloat64, wide,
                            [to = dtype](auto x, const Expr& i) { return max(cast(to, x(i)), 1); }),
              bits);
  }
}

TEST_P(Codegen, ANarrowingTailWritesOnlyItsOwnElements) {
  const auto wide = table<int32_t>([](int i) { return i + 0x100; });
  for (const int64_t count : {2, 3, 17, 31, 33}) {
    const auto narrow = [](auto x, const Expr& i) { return cast(kUInt8, x(i) * 3 >> 1); };
    EXPECT_EQ(map<uint8_t>(kInt32, wide, narrow, count),
              table<uint8_t>([&](int i) { return wide[i] * 3 >> 1; }, count));
  }
}

TEST_P(Codegen, FloatFunctions) {
  const auto values = table<float>([](int i) { return i * 0.5 - 9; });
  const auto each = [&](Intrinsic op) {
    return map<float>(kFloat32, values, [op](auto x, const Expr& i) { return call(op, {x(i)}); });
  };
  EXPECT_EQ(each(Intrinsic::kRound), table<float>([&](int i) { return std::rint(values[i]); }));
  EXPECT_EQ(each(Intrinsic::kFloor), table<float>([&](int i) { return std::floor(values[i]); }));
  EXPECT_EQ(each(Intrinsic::kExp10), table<float>([&](int i) { return exp10f(values[i]); }));
  const auto errors = each(Intrinsic::kErf);
  for (size_t i = 0; i < values.size(); ++i) EXPECT_FLOAT_EQ(errors[i], std::erf(values[i]));
  const auto roots = map<float>(kFloat32, values, [](auto x, const Expr& i) {
    return min(call(Intrinsic::kSqrt, {x(i)}), 2);
  });
  EXPECT_TRUE(std::isnan(roots[0]));
  EXPECT_EQ(roots.back(), 2);
}

TEST_P(Codegen, IntegerDivisionNeverTraps) {
  const auto divisors = table<int32_t>([](int i) { return i % 3 - 1; });
  EXPECT_EQ(
      map<int32_t>(kInt32, divisors, [](auto x, const Expr& i) { return int32(INT32_MIN) / x(i); }),
      table<int32_t>([](int i) { return i % 3 == 1 ? 0 : INT32_MIN; }));
}

TEST_P(Codegen, BoolsAreBytes) {
  const auto flags = table<uint8_t>([](int i) { return i % 3; });
  EXPECT_EQ(map<uint8_t>(kBool, flags, [](auto x, const Expr& i) { return logical_not(x(i)); }),
            table<uint8_t>([](int i) { return i % 3 == 0; }));
}

INSTANTIATE_TEST_SUITE_P(Cpus, Codegen, ::testing::ValuesIn(runnable_targets()));

TEST(Assembly, EveryArchitectureGetsItsVectorMultiplyAdd) {
  const auto count = [](const char* triple, const char* cpu, const char* pattern) {
    const driver::Program program{
        {matmul(int32(512), int32(512), int32(512))}, Target::from_options(triple, cpu, ""), true};
    const std::string text = driver::generate(program, codegen::Format::kAssembly);
    const std::regex instruction(pattern);
    return std::distance(std::sregex_iterator(text.begin(), text.end(), instruction), {});
  };
  EXPECT_GE(count("x86_64", "x86-64-v4", "vfmadd\\d+ps.*%zmm"), 24);
  EXPECT_GE(count("x86_64", "x86-64-v3", "vfmadd\\d+ps.*%ymm"), 12);
  EXPECT_GE(count("aarch64", "", "fmla\\s+v\\d+\\.4s"), 24);
}

}  // namespace
}  // namespace tenloom::testing
