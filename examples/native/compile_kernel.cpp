// Defines a matrix product, compiles it and calls it, with no Python. Given a path that ends in
// .so, it also exports the kernel for load_kernel.c.
#include <tenloom/compiler.h>
#include <tenloom/tensor.h>

#include <iostream>
#include <numeric>

namespace te = tenloom::te;
using tenloom::Tensor;

int main(int argc, char** argv) try {
  const te::Expr m = te::var("m");
  const te::Expr n = te::var("n");
  const te::Expr depth = te::var("depth");
  const te::Tensor a = te::placeholder({m, depth}, tenloom::kFloat32, "A");
  const te::Tensor b = te::placeholder({depth, n}, tenloom::kFloat32, "B");
  const te::Axis k(0, depth, "k");
  const te::Tensor c = te::compute(
      {m, n}, [&](const te::Expr& i, const te::Expr& j) { return te::sum(a(i, k) * b(k, j), {k}); },
      "C");
  const auto module = tenloom::compile({a, b, c}, {.name = "matmul"});

  const auto x = Tensor::empty({2, 2}, tenloom::kFloat32);
  const auto square = Tensor::empty({2, 2}, tenloom::kFloat32);
  auto* values = static_cast<float*>(x->data());
  std::iota(values, values + 4, 1.0F);
  module->entry()(x, x, square);
  const auto* result = static_cast<const float*>(square->data());
  std::cout << result[0] << ' ' << result[1] << ' ' << result[2] << ' ' << result[3] << '\n';

  if (argc > 1) tenloom::export_library(*module, argv[1]);
  return 0;
} catch (const tenloom::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
