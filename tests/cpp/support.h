#pragma once

#include <vector>

#include "driver/compiled_module.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "runtime_support.h"
#include "te/create_prim_func.h"
#include "te/tensor.h"

namespace tenloom::testing {

inline ir::Expr int32(int64_t value) { return ir::constant(kInt32, value); }

inline Ref<Function> compile(const ir::PrimFuncRef& func,
                             const ir::Target& target = ir::Target::host(), bool schedule = true) {
  return make_ref<driver::CompiledModule>(driver::Program{{func}, target, schedule})
      ->get(func->name);
}

inline ir::PrimFuncRef matmul(const ir::Expr& m, const ir::Expr& n, const ir::Expr& depth) {
  const auto a = te::graph::placeholder("A", {m, depth}, kFloat32);
  const auto b = te::graph::placeholder("B", {depth, n}, kFloat32);
  const auto i = te::graph::spatial_axis("i", m);
  const auto j = te::graph::spatial_axis("j", n);
  const auto k = te::graph::reduce_axis("k", int32(0), depth);
  const ir::Expr term = te::graph::read(a, {i->var, k->var}) * te::graph::read(b, {k->var, j->var});
  const auto sum =
      te::graph::reduce(ir::make_reducer(ir::BinaryOp::kAdd, kFloat32), {term}, {k}, nullptr, {});
  return te::graph::create_prim_func({a, b, te::graph::compute("C", {i, j}, sum)[0]});
}

/// On small integers, whose sums are exact in any order.
inline void expect_matmul(const Function& kernel, int64_t m, int64_t n, int64_t depth) {
  std::vector<float> a(m * depth);
  std::vector<float> b(depth * n);
  std::vector<float> c(m * n, -1);
  std::vector<float> expected(m * n, 0);
  for (size_t i = 0; i < a.size(); ++i) a[i] = static_cast<float>(i * 7 % 5) - 2;
  for (size_t i = 0; i < b.size(); ++i) b[i] = static_cast<float>(i * 3 % 7) - 3;
  for (int64_t i = 0; i < m * n; ++i) {
    for (int64_t k = 0; k < depth; ++k) expected[i] += a[i / n * depth + k] * b[k * n + i % n];
  }
  kernel(over(a, kFloat32, {m, depth}), over(b, kFloat32, {depth, n}), over(c, kFloat32, {m, n}));
  EXPECT_EQ(c, expected) << m << " x " << n << " x " << depth;
}

}  // namespace tenloom::testing
