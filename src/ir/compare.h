// Ordering, equality and hashing of IR trees.
#pragma once

#include <compare>
#include <cstdint>

#include "ir/nodes.h"

namespace tenloom::ir {

/// A total order on trees, in which variables and buffers are compared by identity. It is the same
/// in every run for trees whose buffers have distinct names.
std::strong_ordering compare(const Node& a, const Node& b);

/// Whether two trees are equal, with the very same variables and buffers. Either may be null.
template <class A, class B>
bool same(const Ref<A>& a, const Ref<B>& b) {
  const Node* x = a.get();
  const Node* y = b.get();
  return x == y || (x && y && x->size == y->size && x->kind == y->kind && compare(*x, *y) == 0);
}

inline bool same(const Exprs& a, const Exprs& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Expr& x, const Expr& y) { return same(x, y); });
}

/// Alpha-equivalence: equality up to the names of functions and blocks, and up to renaming the
/// variables and buffers that each side defines. With `map_free`, free ones may be renamed too.
bool structural_equal(const NodeRef& a, const NodeRef& b, bool map_free = false);

/// A hash that agrees with structural_equal, and is the same in every process.
uint64_t structural_hash(const NodeRef& root);

}  // namespace tenloom::ir
