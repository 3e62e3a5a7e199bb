#include "graph/fallbacks.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// Replaces each choice on `flag` by its else branch. A null `flag` stands for any scalar bool.
Stmt without_choices_on(const Stmt& code, const BufferRef& flag) {
  return rewrite<Call>(code, [&](const Call& e) -> Expr {
    const auto* read = e.op == Intrinsic::kIfThenElse ? e.args[0].as<Load>() : nullptr;
    const bool is_on_flag =
        read && read->indices.empty() && read->dtype.is_bool() && (!flag || read->buffer == flag);
    return is_on_flag && contains<Load>(e.args[2]) ? e.args[2] : nullptr;
  });
}

}  // namespace

Stmt without_fallbacks(const Stmt& code) { return without_choices_on(code, nullptr); }

Expr guarding_flag(const Nest& stage, const Run& run, const Users& users) {
  const Stmt code = stage.code();
  // Only flags that the stage reads itself are tried, since only those are sure to be computed
  // before it.
  for (const BufferRef& flag : buffers_read(code)) {
    if (!flag->shape.empty() || !flag->dtype.is_bool() || !is_formula(stage) ||
        has_runtime_check(code))
      continue;
    const auto is_needed_anyway = [&](const BufferRef& result) {
      return run.shares(result) || std::ranges::any_of(users.readers(result), [&](size_t reader) {
               return uses(without_choices_on(run.stages[reader].code(), flag), result);
             });
    };
    if (std::ranges::none_of(buffers_written(code), is_needed_anyway)) return load(flag, {});
  }
  return nullptr;
}

}  // namespace tenloom::graph
