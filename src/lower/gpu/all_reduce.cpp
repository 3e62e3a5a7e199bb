// Writes a cross-thread reduction, with warp shuffles and shared memory.
#include <algorithm>
#include <bit>

#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/device_calls.h"
#include "ir/traverse.h"
#include "lower/gpu/kernel.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

Exprs elements(const Buffers& buffers, const Exprs& indices) {
  return transformed(buffers, [&](const BufferRef& buffer) { return load(buffer, indices); });
}

Stmt stores(const Buffers& buffers, const Exprs& indices, const Exprs& values) {
  Stmts all;
  for (size_t i = 0; i < buffers.size(); ++i) all.push_back(store(buffers[i], indices, values[i]));
  return sequence(all);
}

}  // namespace

Stmt all_reduce(const GpuKernel& kernel, const std::vector<size_t>& axes, const Buffers& partials,
                const ReducerRef& reducer, const Gpu& gpu, FunctionRef<Stmt(const Exprs&)> finish) {
  Loops reduced;
  Loops kept;
  for (size_t axis = 0; axis < kernel.threads.size(); ++axis)
    (has(axes, axis) ? reduced : kept).push_back(kernel.threads[axis]);
  const Expr zero = index_constant(0);
  const Exprs own{zero};  // The subscripts of a partial, which has one element.
  const Expr group = linear_index(kept);
  const Expr rank = linear_index(reduced);
  Stmts steps;

  // A warp's threads first reduce through their registers.
  const bool shuffles =
      gpu.type != kDLOpenCL && axes[0] == 0 && is_int(reduced[0].extent % gpu.warp_size(), 0) &&
      std::ranges::all_of(partials, [](const BufferRef& b) { return b->dtype.bits >= 32; });
  const int64_t width = shuffles ? gpu.warp_size() : 1;
  for (int64_t distance = width / 2; distance > 0; distance /= 2) {
    const Vars others =
        transformed(partials, [](const BufferRef& b) { return make_var("other", b->dtype); });
    Stmt step = make<Combine>(partials, own, reducer, Exprs(others.begin(), others.end()));
    for (size_t i = 0; i < others.size(); ++i) {
      const Exprs args{load(partials[i], own), constant(kInt32, distance)};
      step =
          make<Bind>(others[i], device_call(others[i]->dtype, DeviceOp::kShuffleDown, args), step);
    }
    steps.push_back(step);
  }

  const int64_t count = as_int(product(extents_of(reduced))).value_or(1) / width;
  const Buffers exchange = transformed(partials, [&](const BufferRef& b) -> BufferRef {
    return make<Buffer>(b->name + "s", b->dtype,
                        Exprs{product(extents_of(kept)), index_constant(count)},
                        std::string(kExchange));
  });
  if (count > 1) {
    steps.push_back(if_then(eq(rank % width, 0),
                            stores(exchange, {group, rank / width}, elements(partials, own))));
    // A tree reduction halves the values until few enough are left for one thread to combine.
    const int64_t max_serial = shuffles ? width : 4;
    int64_t left = count;
    for (; left > max_serial; left = ceil_div(left, 2)) {
      steps.push_back(
          if_then(lt(rank, left / 2),
                  make<Combine>(exchange, Exprs{group, rank}, reducer,
                                elements(exchange, {group, rank + ceil_div(left, 2)}))));
    }
    const Loop rest{make_var("other"), index_constant(left - 1), LoopKind::kUnrolled};
    steps.push_back(if_then(
        eq(rank, 0),
        sequence({stores(partials, own, elements(exchange, {group, zero})),
                  wrap({rest}, make<Combine>(partials, own, reducer,
                                             elements(exchange, {group, rest.var + 1})))})));
  }
  steps.push_back(if_then(eq(rank, 0), finish(elements(partials, own))));
  steps.push_back(stores(partials, own, neutral_values(*reducer)));
  return make<Allocate>(exchange, sequence(steps));
}

}  // namespace tenloom::lower
