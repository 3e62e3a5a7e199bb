// Runs the passes of lowering in order.
#include "lower/lower.h"

#include "arith/simplify.h"
#include "lower/limits.h"
#include "lower/passes.h"
#include "lower/trace.h"

namespace tenloom::lower {

using namespace ir;

PrimFuncRef lower(PrimFuncRef func, const Target& target) {
  Trace trace;
  const auto set_func = [&](std::string_view name, const PrimFuncRef& result) {
    func = result;
    trace.step(name, func);
  };
  const auto set_body = [&](std::string_view name, const Stmt& result) {
    set_func(name, with(*func, [&](PrimFunc& changed) { changed.body = result; }));
  };
  set_body("reuse_buffers", reuse_buffers(func->body));
  set_body("remove_blocks", remove_blocks(func->body));
  set_func("flatten_buffers", flatten_buffers(func));
  set_body("hoist_guards", hoist_guards(func->body));
  set_body("simplify", arith::simplify(func->body));
  set_body("transpose_tiles", transpose_tiles(func->body));
  set_body("unroll_loops", unroll_loops(func->body));
  check_limits(func->body);
  set_body("simplify", arith::simplify(func->body));
  set_body("vectorize_loops", vectorize_loops(func->body, target));
  set_body("collapse_parallel_loops", collapse_parallel_loops(func->body));
  set_func("expand_halves", expand_halves(func, {.float16 = target.converts_float16()}));
  set_body("expand_operators", expand_operators(func->body, target));
  set_body("expand_math", expand_math(func->body));
  check_limits(func->body);
  return func;
}

}  // namespace tenloom::lower
