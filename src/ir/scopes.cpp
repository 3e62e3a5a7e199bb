// Builds the scopes from the last item to the first, and so from the inside out.
#include "ir/scopes.h"

#include <algorithm>
#include <ranges>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::ir {

Stmt in_scopes(const std::vector<StmtOrBinding>& sequels, Buffers temporaries) {
  Stmts reversed;
  const auto take_statements = [&] {
    std::ranges::reverse(reversed);
    return sequence(std::exchange(reversed, {}));
  };
  for (const StmtOrBinding& sequel : std::views::reverse(sequels)) {
    const auto* binding = std::get_if<Binding>(&sequel);
    if (!binding) {
      reversed.push_back(std::get<Stmt>(sequel));
      continue;
    }
    const auto inner = std::ranges::stable_partition(temporaries, [&](const BufferRef& buffer) {
      return std::ranges::none_of(buffer->shape,
                                  [&](const Expr& extent) { return uses(extent, binding->var); });
    });
    const Stmt body = allocate({inner.begin(), inner.end()}, take_statements());
    temporaries.erase(inner.begin(), inner.end());
    reversed.emplace_back(make<Bind>(binding->var, binding->value, body));
  }
  return allocate(temporaries, take_statements());
}

}  // namespace tenloom::ir
