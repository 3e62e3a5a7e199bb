// The public C++ API, from a formula to a loaded library.
#include "tenloom/compiler.h"

#include <filesystem>
#include <numeric>
#include <thread>

#include "support.h"

namespace tenloom::testing {
namespace {

Ref<Module> row_sums(int offset) {
  const te::Tensor a = te::placeholder({te::var("m"), te::var("n")}, kInt32);
  const te::Axis k(0, a.shape()[1]);
  const auto row = [&](const te::Expr& i) {
    return te::sum(te::if_then_else(k >= 1, a(i, k), 0), {k}) + offset;
  };
  return tenloom::compile({a, te::compute({a.shape()[0]}, row)});
}

/// On a 300 x 200 matrix of 0, 1, 2 and so on, read as it lies or as its transpose.
void expect_row_sums(const Function& kernel, int offset, bool transposed) {
  std::vector<int32_t> values(60000);
  std::iota(values.begin(), values.end(), 0);
  std::vector<int64_t> shape{300, 200};
  std::vector<int64_t> strides =
      transposed ? std::vector<int64_t>{1, 300} : std::vector<int64_t>{200, 1};
  DLTensor view{values.data(), Device(), 2, kInt32, shape.data(), strides.data(), 0};
  std::vector<int32_t> sums(300);
  kernel(&view, over(sums, kInt32, {300}));
  for (int i = 0; i < 300; ++i)
    ASSERT_EQ(sums[i], 199 * i * strides[0] + 19900 * strides[1] + offset);
}

class Compiler : public ::testing::Test {
 public:
  Compiler() { setenv("TENLOOM_CACHE", folder.c_str(), 1); }
  ~Compiler() override {
    setenv("TENLOOM_CACHE", "off", 1);
    std::filesystem::remove_all(folder);
  }

  std::filesystem::path folder = ::testing::TempDir() + concat("tenloom", getpid());
};

TEST_F(Compiler, EightThreadsCompileAndCallAtOnce) {
  const Ref<Module> shared = row_sums(0);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, offset = thread % 3] {
      const Ref<Module> own = row_sums(offset);
      for (int call = 0; call < 6; ++call) {
        expect_row_sums(own->entry(), offset, false);
        expect_row_sums(shared->entry(), 0, call % 2 == 0);
      }
    });
  }
}

TEST_F(Compiler, AnExportedLibraryLoads) {
  export_library(*row_sums(5), folder / "sums.so");
  const Ref<Function> kernel = load_module(folder / "sums.so")->get("main");
  expect_row_sums(*kernel, 5, false);
  expect_row_sums(*kernel, 5, true);
}

TEST_F(Compiler, MistakesAreErrors) {
  const te::Expr n = te::var("n");
  EXPECT_ERROR(n / 2, "ambiguous");
  EXPECT_ERROR(te::compute({n, n}, [](const te::Expr& i) { return i; }),
               "one parameter for each axis");
  EXPECT_ERROR(te::call("cube", {n}), "'cube'");
  EXPECT_ERROR(tenloom::compile({n + 1}), "expected tensors and variables");
}

}  // namespace
}  // namespace tenloom::testing
