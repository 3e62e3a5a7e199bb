#include "runtime/memory.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "runtime/layout.h"
#include "runtime_support.h"

namespace tenloom::testing {
namespace {

TEST(Scratch, IsAlignedDisjointAndReused) {
  const auto use = [] {
    const ScratchScope scope;
    std::vector<char*> blocks;
    for (const int64_t size : {0, 1, 100, 300000, 64}) {
      blocks.push_back(static_cast<char*>(push_scratch(size + 1)));
      EXPECT_EQ(reinterpret_cast<uintptr_t>(blocks.back()) % kAlignment, 0U);
      std::memset(blocks.back(), static_cast<int>(blocks.size()), size + 1);
    }
    for (size_t i = 0; i < blocks.size(); ++i) EXPECT_EQ(*blocks[i], static_cast<char>(i + 1));
    return blocks;
  };
  use();
  const std::vector<char*> settled = use();
  EXPECT_EQ(use(), settled);
  EXPECT_ERROR(push_scratch(INT64_MAX), "MemoryError");
}

TEST(Layout, CopiesFromAnyPermutedSteppedOrReversedView) {
  std::mt19937 random(3);
  std::vector<int16_t> memory(20000);
  std::iota(memory.begin(), memory.end(), 0);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<int64_t> shape(random() % 4);
    std::vector<int64_t> strides(shape.size());
    for (size_t d = 0; d < shape.size(); ++d) {
      shape[d] = std::array{1, 2, 5, 35}[random() % 4];
      strides[d] = std::array{0, 1, 1, 2, 5, 35, 70, -1, -35}[random() % 9];
    }
    const DLTensor view{
        &memory[10000], Device(), static_cast<int32_t>(shape.size()), kInt16, shape.data(),
        strides.data(), 0};
    const Ref<Tensor> copy = Tensor(view, nullptr).clone(Device());
    for (int64_t flat = 0; flat < copy->byte_size() / 2; ++flat) {
      int64_t position = 10000;
      int64_t rest = flat;
      for (size_t d = shape.size(); d-- > 0; rest /= shape[d])
        position += rest % shape[d] * strides[d];
      ASSERT_EQ(static_cast<int16_t*>(copy->data())[flat], position);
    }
  }
}

}  // namespace
}  // namespace tenloom::testing
