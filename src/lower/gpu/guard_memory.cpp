// Keeps a thread that has failed a run-time check, and cannot return, inside its global buffers.
#include "ir/build.h"
#include "ir/device_calls.h"
#include "lower/gpu/kernel.h"

namespace tenloom::lower {

using namespace ir;

Stmt guard_memory(const Stmt& body) {
  bool has_checks = contains<Assert>(body);
  for_each<Call>(body, [&](const Call& e) { has_checks |= e.op == Intrinsic::kCheckIndex; });
  if (!has_checks || !synchronizes_threads(body)) return body;
  const auto is_inside = [](const BufferRef& buffer, const Expr& index) {
    return le(0, index) & lt(index, buffer->shape[0]);
  };
  return rewrite<Node>(body, [&](const Node& node) -> NodeRef {
    const NodeRef access = &node;
    if (const auto* read = access.as<Load>(); read && read->buffer->scope == "global") {
      return with_value(read->indices[0], [&](const Expr& index) {
        return if_then_else(is_inside(read->buffer, index), load(read->buffer, {index}), 0);
      });
    }
    const auto* write = access.as<Store>();
    if (!write || write->buffer->scope != "global") return nullptr;
    const VarRef index = make_var("index");
    return make<Bind>(
        index, write->indices[0],
        if_then(is_inside(write->buffer, index), store(write->buffer, {index}, write->value)));
  });
}

}  // namespace tenloom::lower
