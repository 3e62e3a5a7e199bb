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
constexpr int64_t kLanesOfAPiece = 32;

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
    const bool is_long =
        as_int(loop->extent).value_or(kMaxLanes + 1) > kMaxLanes && !loop->extent->is_volatile;
    return mode == LoopKind::kVectorized && is_long ? in_pieces(*settled.as<For>()) : settled;
  }

 private:
  LoopKind mode_of(const Ref<const For>& loop) const {
    const bool is_thread = loop->mode == LoopKind::kThread;
    if (is_thread && !text_attribute(loop->attributes, kThreadTag).starts_with("blockIdx"))
      return LoopKind::kSerial;
    if (contains<Return>(loop)) return LoopKind::kSerial;
    // What a call does with a pointer to a whole buffer is for its author to say.
    const Stmt known = rewrite<Address>(loop, [](const Address& a) {
      return a.origin.empty() ? make_var("pointer", kHandle) : nullptr;
    });
    if (arith::shared_between_iterations(known.as<For>(), facts())) return LoopKind::kSerial;
    return is_thread ? LoopKind::kParallel : loop->mode;
  }

  static Stmt in_pieces(const For& loop) {
    const VarRef piece = copy_var(loop.var, "_piece");
    const VarRef lane = copy_var(loop.var, "_lane");
    const Expr position = piece * kLanesOfAPiece + lane;
    return wrap({{piece, ceil_div(loop.extent, kLanesOfAPiece), LoopKind::kSerial, loop.attributes},
                 {lane, index_constant(kLanesOfAPiece), LoopKind::kVectorized}},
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
