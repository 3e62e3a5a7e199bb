// A size that is often 1, as the count of tokens is when a model decodes, gets kernels of its own.
// They come from the same rewritten steps, and so read the same packed constants.
//
//     steps(n)    ->    if n == 1: steps(1)  else: steps(n)
#include "arith/simplify.h"
#include "graph/rewrites.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/function.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

void add_version_for_ones(Graph& graph, const Constants& constants) {
  std::vector<std::string> names;
  for_each<StringImm>(find_attribute(graph.func->attributes, kOftenOne),
                      [&](const StringImm& name) { names.push_back(name.value); });
  Substitution ones;
  Exprs tests;
  for (const NodeRef& item : definitions(*graph.func)) {
    const VarRef size = item.as<Var>();
    if (!size || !has(names, size->name)) continue;
    ones[size] = constant(size->dtype, 1);
    tests.push_back(eq(size, 1));
  }
  if (tests.empty()) return;

  Region version = graph.body;
  const Buffers parameters = buffers_of(*graph.func);
  for_each_step(version, [&](Step& step) {
    if (const auto* size = step.as<Size>()) ones[size->var] = copy_var(size->var);
    if (const auto* loop = step.as<Repeat>(); loop && loop->counter)
      ones[loop->counter] = copy_var(loop->counter);
  });
  Substitution renamed = ones;
  for (const Step& step : version.steps) {
    for_each<Buffer>(step.code(), [&](const Buffer& buffer) {
      if (has(parameters, BufferRef(&buffer)) || constants.contains(&buffer) ||
          renamed.contains(&buffer))
        return;
      renamed[&buffer] = with(buffer, [&](Buffer& b) {
        for (Expr& extent : b.shape) extent = arith::simplify(substitute(extent, ones));
      });
    });
  }
  rename(version, renamed);
  graph.body = {{Branch{all_of(tests), std::move(version), std::move(graph.body)}}};
}

}  // namespace tenloom::graph
