// Fuses directly nested parallel loops, since the runtime shares out the iterations of one loop.
//
//     parallel i in m:        ->   parallel task in m * n:
//       parallel j in n: S           i = task / n; j = task % n; S
#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace tenloom::lower {

using namespace ir;

namespace {

class Collapser final : public Rewriter {
 public:
  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    std::vector<const For*> nest;
    const auto can_join_nest = [&](const For* next) {
      return next && next->mode == LoopKind::kParallel &&
             std::ranges::none_of(nest,
                                  [&](const For* loop) { return uses(next->extent, loop->var); });
    };
    for (const For* next = s.as<For>(); can_join_nest(next); next = next->body.as<For>())
      nest.push_back(next);
    if (nest.size() < 2) return children(s);

    const VarRef task = make_var("task");
    Stmt inner = stmt(nest.back()->body);
    Expr rest = task;
    Expr total = index_constant(1);
    for (size_t d = nest.size(); d-- > 0;) {
      const Expr divisor = arith::simplify(max(nest[d]->extent, 1));
      inner = make<Bind>(nest[d]->var, d == 0 ? rest : rest % divisor, inner);
      rest = rest / divisor;
      total = total * arith::simplify(max(nest[d]->extent, 0));
    }
    return make<For>(task, total, LoopKind::kParallel, inner);
  }
};

}  // namespace

Stmt collapse_parallel_loops(const Stmt& body) { return Collapser().stmt(body); }

}  // namespace tenloom::lower
