// One compiled kernel has work for however many threads there are at the call.
#include <dlfcn.h>

#include "codegen/llvm/linked_code.h"
#include "driver/compiled_module.h"
#include "support.h"
#include "tenloom/compiler.h"
#include "tenloom/threads.h"

namespace tenloom::testing {
namespace {

int64_t most_tasks = 0;

int32_t count_tasks(ParallelTask task, void* closure, int64_t extent, int64_t /*cycles_each*/) {
  most_tasks = std::max(most_tasks, extent);
  return task(closure, 0, extent);
}

void expect_tasks_for_all_threads(const te::Expr& rows) {
  constexpr int64_t kRows = 384;
  constexpr int64_t kSide = 512;
  const int threads_before = num_threads();
  set_num_threads(2);
  const te::Tensor a = te::placeholder({rows, kSide}, kFloat32);
  const te::Tensor b = te::placeholder({kSide, kSide}, kFloat32);
  const te::Axis k(0, kSide);
  const auto element = [&](const te::Expr& i, const te::Expr& j) {
    return te::sum(a(i, k) * b(k, j), {k});
  };
  const Ref<Module> module = tenloom::compile({a, b, te::compute({rows, kSide}, element)});
  const std::string_view object = driver::CompiledModule::of(*module, "counted").object();
  const codegen::LinkedCode code(std::span(&object, 1), [](const std::string& symbol) {
    return dlsym(RTLD_DEFAULT, symbol.c_str());
  });
  const LibraryTable& table = *reinterpret_cast<TableGetter>(code.address_of(kLibrarySymbol))();
  KernelSupport counting = kKernelSupport;
  counting.parallel_for = count_tasks;
  table.state->support = &counting;
  const Library library(table, nullptr);

  std::vector<float> left(kRows * kSide, 2);
  std::vector<float> right(kSide * kSide, 3);
  for (int threads = 1; threads <= 64; ++threads) {
    set_num_threads(threads);
    most_tasks = 0;
    std::vector<float> product(kRows * kSide);
    library.entry()(over(left, kFloat32, {kRows, kSide}), over(right, kFloat32, {kSide, kSide}),
                    over(product, kFloat32, {kRows, kSide}));
    // Whole tiles do not always divide evenly.
    EXPECT_GE(most_tasks, threads * 3 / 4) << threads;
    EXPECT_LE(most_tasks, threads * 8) << threads;
    EXPECT_EQ(std::ranges::count(product, 6 * kSide), kRows * kSide);
  }
  set_num_threads(threads_before);
}

TEST(Tasks, FollowTheThreadsOfTheCall) { expect_tasks_for_all_threads(384); }

TEST(Tasks, FollowThemWithASymbolicSizeToo) { expect_tasks_for_all_threads(te::var("m")); }

}  // namespace
}  // namespace tenloom::testing
