#include "lower/lower.h"

#include "arith/simplify.h"
#include "lower/limits.h"
#include "lower/passes.h"
#include "lower/trace.h"

namespace tenloom::lower {

using namespace ir;

PrimFuncRef lower(PrimFuncRef func, const Target& target) {
  Trace trace;
  const auto whole = [&](std::string_view name, const PrimFuncRef& result) {
    func = result;
    trace.step(name, func);
  };
  const auto body = [&](std::string_view name, const Stmt& result) {
    whole(name, with(*func, [&](PrimFunc& changed) { changed.body = result; }));
  };
  body("reuse_buffers", reuse_buffers(func->body));
  body("remove_blocks", remove_blocks(func->body));
  whole("flatten_buffers", flatten_buffers(func));
  body("hoist_guards", hoist_guards(func->body));
  body("simplify", arith::simplify(func->body));
  body("transpose_tiles", transpose_tiles(func->body));
  body("unroll_loops", unroll_loops(func->body));
  check_limits(func->body);
  body("simplify", arith::simplify(func->body));
  body("vectorize_loops", vectorize_loops(func->body, target));
  body("collapse_parallel_loops", collapse_parallel_loops(func->body));
  whole("expand_halves", expand_halves(func, {.float16 = target.converts_float16()}));
  body("expand_operators", expand_operators(func->body, target));
  body("expand_math", expand_math(func->body));
  check_limits(func->body);
  return func;
}

}  // namespace tenloom::lower
