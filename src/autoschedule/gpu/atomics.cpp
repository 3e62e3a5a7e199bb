#include "autoschedule/gpu/atomics.h"

#include <algorithm>

#include "autoschedule/gpu/threads.h"
#include "graph/access.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/device_calls.h"

namespace tenloom::autoschedule {

using namespace ir;

namespace {

/// The reduction step as an atomic add where the GPU has one, or else as a compare-and-swap loop.
Stmt atomic_step(const Combine& step, BinaryOp op, const Gpu& gpu) {
  const BufferRef& totals = step.buffers[0];
  const Expr target = element_address(totals, step.indices, true);
  const DType word(kDLUInt, totals->dtype.bits);
  if (op == BinaryOp::kAdd && gpu.adds_atomically()) {
    const Expr& term = step.values[0];
    return device_statement(DeviceOp::kAtomicAdd,
                            {target, term->dtype.is_float() ? term : cast(word, term)});
  }
  // The loop guesses the element's bits, and each compare-and-swap that fails gives the next guess.
  // The two initial values differ so that it runs at least once.
  const BufferRef guess = make<Buffer>("guess", word, Exprs{}, "local");
  const BufferRef found = make<Buffer>("found", word, Exprs{}, "local");
  const VarRef term = make_var("term", totals->dtype);
  const Expr combined =
      reinterpret(word, binary(op, reinterpret(totals->dtype, load(guess, {})), term));
  const Stmt attempt = sequence(
      {store(guess, {}, load(found, {})),
       store(found, {},
             device_call(word, DeviceOp::kCompareAndSwap, {target, load(guess, {}), combined}))});
  return make<Bind>(
      term, step.values[0],
      allocate({guess, found},
               sequence({store(guess, {}, constant(word, 1)), store(found, {}, constant(word, 0)),
                         make<While>(ne(load(found, {}), load(guess, {})), attempt)})));
}

/// `s` with its one reduction step made atomic. Returns null unless the rest of `s` is only
/// conditions and bindings, which decide whether the step runs and on which element.
Stmt with_atomic_step(const Stmt& s, const Gpu& gpu) {
  const Stmt step = s.as<Store>() ? as_step(*s.as<Store>()) : s;
  if (const auto* combine = step.as<Combine>()) {
    const auto op = simple_operator(*combine->reducer);
    const bool has_indirect_subscript =
        std::ranges::any_of(combine->indices, [](const Expr& i) { return i->is_volatile; });
    return op && has_indirect_subscript && combine->buffers[0]->dtype.bits >= 32
               ? atomic_step(*combine, *op, gpu)
               : nullptr;
  }
  if (const auto* block = s.as<Block>(); block && !block->init)
    return with_atomic_step(if_then(block->predicate, substitute(block->body, bindings_of(*block))),
                            gpu);
  if (const auto* local = s.as<Bind>())
    return with_atomic_step(substitute(local->body, {{local->var, local->value}}), gpu);
  const auto* branch = s.as<If>();
  if (!branch || branch->else_case) return nullptr;
  const Stmt inner = with_atomic_step(branch->then_case, gpu);
  return inner ? if_then(branch->condition, inner) : nullptr;
}

}  // namespace

Stmt gpu_scatter(const Stmt& code, const Gpu& gpu) {
  // One thread combines fewer terms than this in less time than a launch takes.
  constexpr double kMinTerms = 256;
  // Collect the rectangular loops, and sink the conditions between them into the body.
  Loops loops;
  Exprs conditions;
  Stmt body = code;
  for (;;) {
    const auto* loop = body.as<For>();
    const auto* branch = body.as<If>();
    if (loop && !loop->extent->is_volatile && !uses_any(loop->extent, loops)) {
      loops.push_back({loop->var, loop->extent});
      body = Stmt(loop->body);
    } else if (branch && !branch->else_case) {
      conditions.push_back(branch->condition);
      body = Stmt(branch->then_case);
    } else {
      break;
    }
  }
  for (auto condition = conditions.rbegin(); condition != conditions.rend(); ++condition)
    body = if_then(*condition, body);
  if (graph::volume(extents_of(loops)) < kMinTerms || body->has_effects) return nullptr;
  const Stmt atomic = with_atomic_step(body, gpu);
  if (!atomic) return nullptr;
  // A term that reads the totals depends on the order of the updates.
  bool reads_totals = false;
  for_each<Load>(
      atomic, [&](const Load& read) { reads_totals |= read.buffer == buffers_written(body)[0]; });
  if (reads_totals) return nullptr;
  schedule::Schedule s(wrap(loops, atomic));
  const VarRef thread = bind_to_blocks(s, s.fuse(vars_of(loops)), block_size(gpu));
  s.annotate(thread, std::string(kCooperative), index_constant(1));
  return s.root();
}

}  // namespace tenloom::autoschedule
