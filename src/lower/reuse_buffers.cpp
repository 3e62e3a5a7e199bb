#include <algorithm>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace tenloom::lower {

using namespace ir;

Stmt reuse_buffers(const Stmt& body) {
  const auto* scope = body.as<Allocate>();
  if (!scope) return body;
  Lifetimes lives = lifetimes_in(statements_of(scope->body));
  Buffers temporaries = scope->buffers;
  std::erase_if(temporaries, [&](const BufferRef& buffer) { return !lives.contains(buffer); });
  std::ranges::stable_sort(temporaries, {},
                           [&](const BufferRef& buffer) { return lives[buffer].first; });

  Buffers kept;
  Substitution shared;
  for (const BufferRef& buffer : temporaries) {
    const auto spare = std::ranges::find_if(kept, [&](const BufferRef& earlier) {
      return lives[earlier].second < lives[buffer].first && earlier->dtype == buffer->dtype &&
             earlier->scope == buffer->scope && same(earlier->shape, buffer->shape);
    });
    if (spare == kept.end()) {
      kept.push_back(buffer);
    } else {
      shared[buffer] = *spare;
      lives[*spare].second = lives[buffer].second;
    }
  }
  return allocate(kept, substitute(scope->body, shared));
}

}  // namespace tenloom::lower
