// Builds copy stages, loops that stop early, and checked bindings.
#include "te/statements.h"

#include "arith/simplify.h"
#include "ir/build.h"
#include "runtime/text.h"
#include "schedule/nest.h"

namespace tenloom::te::graph {

using namespace ir;

Stmt copy_stage(const std::string& name, const BufferRef& from, const BufferRef& to) {
  Loops loops;
  for (const Expr& extent : to->shape)
    loops.push_back({make_var(concat("ax", loops.size())), extent});
  return stage_over(name, loops, store(to, point_of(loops), load(from, point_of(loops))));
}

Stmt stage_over(const std::string& name, const Loops& loops, const Stmt& body) {
  return schedule::Nest{name, loops, {}, {}, nullptr, body}.to_stmt();
}

Stmt loop_while(const BufferRef& goes_on, const Loop& counter, const Stmt& body) {
  const BufferRef count = make<Buffer>(counter.var->name + "_count", kInt64, Exprs{}, "global");
  const Expr done = cast(kIndex, load(count, {}));
  const Stmt step = make<Bind>(counter.var, done,
                               sequence({body, store(count, {}, cast(kInt64, counter.var + 1))}));
  return allocate({count},
                  sequence({store(count, {}, constant(kInt64, 0)),
                            make<While>(load(goes_on, {}) & lt(done, counter.extent), step)}));
}

std::vector<StmtOrBinding> checked_binding(const Binding& binding, const std::string& complaint) {
  // This limit is small enough that sums of such indices, and their products with strides, cannot
  // overflow.
  constexpr int64_t kLargest = int64_t{1} << 40;
  const auto& [var, value] = binding;
  const Expr fits = arith::simplify(le(var->is_size ? 0 : -kLargest, value) & le(value, kLargest));
  if (is_int(fits, 1)) return {binding};
  const std::string message =
      !complaint.empty() ? complaint
                         : concat("'", var->name, "', which comes from a tensor's values, is ",
                                  var->is_size ? "negative or " : "", "too large");
  return {make<Assert>(fits, "ValueError", message), binding};
}

}  // namespace tenloom::te::graph
