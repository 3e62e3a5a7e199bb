// Lets a function's outermost temporaries share memory where their lifetimes do not overlap.
//
//     allocate T, U, V:                allocate T, U:
//       T = f(A); U = g(T)        ->     T = f(A); U = g(T)
//       V = h(U); B = k(V)               T = h(U); B = k(T)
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
  Lifetimes lifetimes = lifetimes_in(statements_of(scope->body));
  Buffers temporaries = scope->buffers;
  std::erase_if(temporaries, [&](const BufferRef& buffer) { return !lifetimes.contains(buffer); });
  std::ranges::stable_sort(temporaries, {},
                           [&](const BufferRef& buffer) { return lifetimes[buffer].first; });

  Buffers kept;
  Substitution shared;
  for (const BufferRef& buffer : temporaries) {
    const auto spare = std::ranges::find_if(kept, [&](const BufferRef& earlier) {
      return lifetimes[earlier].second < lifetimes[buffer].first &&
             earlier->dtype == buffer->dtype && earlier->scope == buffer->scope &&
             same(earlier->shape, buffer->shape);
    });
    if (spare == kept.end()) {
      kept.push_back(buffer);
    } else {
      shared[buffer] = *spare;
      lifetimes[*spare].second = lifetimes[buffer].second;
    }
  }
  return allocate(kept, substitute(scope->body, shared));
}

}  // namespace tenloom::lower
