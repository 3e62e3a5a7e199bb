// Replaces each unrolled loop by copies of its body.
//
//     unrolled i in 3: S(i)   ->   S(0); S(1); S(2)
#include "ir/build.h"
#include "ir/loops.h"
#include "lower/passes.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

Stmt unroll_loops(const Stmt& body) {
  return rewrite<For>(body, [](const For& loop) -> Stmt {
    if (loop.mode != LoopKind::kUnrolled) return nullptr;
    const auto count = as_int(loop.extent);
    if (!count) return make<For>(loop.var, loop.extent, LoopKind::kSerial, loop.body);
    if (*count > kMaxUnrolledSize / loop.body->size) {
      fail(ErrorKind::kValue, "unrolling the ", *count, " iterations of loop '", loop.var->name,
           "' would make more than ", kMaxUnrolledSize, " operations: split it first");
    }
    Stmts copies;
    for (int64_t i = 0; i < *count; ++i) {
      copies.push_back(substitute(loop.body, {{loop.var, index_constant(i)}}));
    }
    return sequence(copies);
  });
}

}  // namespace tenloom::lower
