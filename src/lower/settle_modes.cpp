// Checks each parallel, vectorized or thread-bound loop for dependences between its iterations.
#include "lower/settle_modes.h"

#include <algorithm>

#include "arith/dependence.h"
#include "arith/scoped_rewriter.h"
#include "ir/attributes.h"
#include "ir/build.h"

namespace tenloom::lower {

using namespace ir;

namespace {

constexpr int64_t kMaxLanes = 128;
constexpr int64_t kLanesAfterSplit = 32;

class Settler final : public arith::ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    const Ref<const For> loop = s.as<For>();
    if (!loop || loop->mode == LoopKind::kSerial || loop->mode == LoopKind::kUnrolled)
      return ScopedRewriter::stmt(s);
    const LoopKind mode = mode_of(loop);
    const Stmt settled = ScopedRewriter::stmt(with(*loop, [&](For& f) { f.mode = mode; }));
    const auto lanes = as_int(loop->extent);
    const bool is_long = (!lanes || *lanes > kMaxLanes) && !loop->extent->is_volatile;
    return mode == LoopKind::kVectorized && is_long ? split_into_vectors(*settled.as<For>())
                                                    : settled;
  }

 private:
  LoopKind mode_of(const Ref<const For>& loop) const {
    const bool is_thread = loop->mode == LoopKind::kThread;
    if (is_thread && !text_attribute(loop->attributes, kThreadTag).starts_with("blockIdx"))
      return LoopKind::kSerial;
    if (contains<Return>(loop)) return LoopKind::kSerial;
    // A pointer to a whole buffer is hidden from the analysis: the user answers for what a call
    // does with it.
    const Stmt analyzable = rewrite<Address>(loop, [](const Address& a) {
      return a.origin.empty() ? make_var("pointer", kHandle) : nullptr;
    });
    if (arith::shared_between_iterations(analyzable.as<For>(), facts())) return LoopKind::kSerial;
    return is_thread ? LoopKind::kParallel : loop->mode;
  }

  static Stmt split_into_vectors(const For& loop) {
    const VarRef piece = copy_var(loop.var, "_piece");
    const VarRef lane = copy_var(loop.var, "_lane");
    const Expr position = piece * kLanesAfterSplit + lane;
    return wrap(
        {{piece, ceil_div(loop.extent, kLanesAfterSplit), LoopKind::kSerial, loop.attributes},
         {lane, index_constant(kLanesAfterSplit), LoopKind::kVectorized}},
        if_then(lt(position, loop.extent), substitute(loop.body, {{loop.var, position}})));
  }
};

}  // namespace

PrimFuncRef settle_modes(const PrimFuncRef& func) {
  bool has_modes = false;
  for_each<For>(func, [&](const For& loop) { has_modes |= loop.mode != LoopKind::kSerial; });
  if (!has_modes) return func;
  arith::Facts facts;
  return with(*func, [&](PrimFunc& f) { f.body = Settler(facts).stmt(f.body); });
}

}  // namespace tenloom::lower
