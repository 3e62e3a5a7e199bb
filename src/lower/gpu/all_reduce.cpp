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
  Loops along;
  Loops across;
  for (size_t axis = 0; axis < kernel.threads.size(); ++axis)
    (has(axes, axis) ? along : across).push_back(kernel.threads[axis]);
  const Exprs own{index_constant(0)};
  const Expr group = position_in(across);
  const Expr place = position_in(along);
  Stmts steps;

  // A warp's threads first reduce through their registers.
  const bool shuffles =
      gpu.type != kDLOpenCL && axes[0] == 0 && is_int(along[0].extent % gpu.warp_size(), 0) &&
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

  const int64_t count = as_int(product(extents_of(along))).value_or(1) / width;
  const Buffers exchange = transformed(partials, [&](const BufferRef& b) -> BufferRef {
    return make<Buffer>(b->name + "s", b->dtype,
                        Exprs{product(extents_of(across)), index_constant(count)},
                        std::string(kExchange));
  });
  if (count > 1) {
    steps.push_back(if_then(eq(place % width, 0),
                            stores(exchange, {group, place / width}, elements(partials, own))));
    // A tree, until few enough are left for one thread.
    const int64_t few = shuffles ? width : 4;
    int64_t left = count;
    for (; left > few; left = ceil_div(left, 2)) {
      steps.push_back(
          if_then(lt(place, left / 2),
                  make<Combine>(exchange, Exprs{group, place}, reducer,
                                elements(exchange, {group, place + ceil_div(left, 2)}))));
    }
    const Loop rest{make_var("other"), index_constant(left - 1), LoopKind::kUnrolled};
    steps.push_back(if_then(
        eq(place, 0),
        sequence({stores(partials, own, elements(exchange, {group, own[0]})),
                  wrap({rest}, make<Combine>(partials, own, reducer,
                                             elements(exchange, {group, rest.var + 1})))})));
  }
  steps.push_back(if_then(eq(place, 0), finish(elements(partials, own))));
  steps.push_back(stores(partials, own, neutral_values(*reducer)));
  return make<Allocate>(exchange, sequence(steps));
}

}  // namespace tenloom::lower
