// Walking and rewriting trees of nodes.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::ir {

/// Calls `use` on every node that a field of `node` refers to, in order.
void for_each_child(const Node& node, FunctionRef<void(const Node&)> use);

/// The variables and buffers that `node` brings into scope for its children.
std::vector<NodeRef> definitions(const Node& node);

/// Each node reachable from `root`, once and after its children, at any depth of nesting.
std::vector<const Node*> post_order(const Node& root);

/// Calls `use` on each node in pre-order. Buffers and tensors are leaves, and a large subtree that
/// is shared is entered only once.
void walk(const NodeRef& root, FunctionRef<void(const Node&)> use);

template <class T, class Use>
void for_each(const NodeRef& root, const Use& use) {
  walk(root, [&](const Node& node) {
    if (T::includes(node)) use(static_cast<const T&>(node));
  });
}

template <class T>
bool contains(const NodeRef& root) {
  bool found = false;
  walk(root, [&](const Node& node) { found |= T::includes(node); });
  return found;
}

/// Whether `root` has a subscript that is checked at run time, and so may fail. A check is found by
/// the string that it holds for its message, so a call of a function by name counts too.
inline bool has_runtime_check(const NodeRef& root) { return contains<StringImm>(root); }

/// Whether the variable or buffer `item` appears in `root`.
bool uses(const NodeRef& root, const NodeRef& item);

/// The variables and buffers that `root` uses and does not define, in order of appearance.
std::vector<NodeRef> free_items(const NodeRef& root);

Buffers buffers_read(const NodeRef& root);
Buffers buffers_written(const NodeRef& root);

/// For each buffer, the positions of the first and the last statement that use it.
using Lifetimes = std::unordered_map<BufferRef, std::pair<size_t, size_t>>;
Lifetimes lifetimes_in(const Stmts& statements);

/// `node` with its children replaced and folded, or itself if none changed. Fields that define a
/// variable are kept, and so is all of a buffer or a tensor.
NodeRef map_children(const NodeRef& node, FunctionRef<NodeRef(const NodeRef&)> change);

NodeRef rewrite_node(const NodeRef& root, FunctionRef<NodeRef(const NodeRef&)> change);

/// Expr for any expression, Stmt for any statement, and otherwise the reference's own type.
template <class T>
using BaseOf = std::conditional_t<std::is_base_of_v<ExprNode, T>, ExprNode,
                                  std::conditional_t<std::is_base_of_v<StmtNode, T>, StmtNode, T>>;

/// Replaces each `T`, children first, by `change(node)` unless that is null. What `change` gives
/// must not depend on where the node stands, since sharing is kept.
template <class T, class Root, class Change>
Ref<const BaseOf<Root>> rewrite(const Ref<const Root>& root, const Change& change) {
  return downcast<BaseOf<Root>>(rewrite_node(root, [&](const NodeRef& node) {
    const T* match = node.as<T>();
    const NodeRef changed = match ? NodeRef(change(*match)) : nullptr;
    return changed ? changed : node;
  }));
}

/// Maps variables to expressions, and buffers to buffers.
using Substitution = std::unordered_map<NodeRef, NodeRef>;

NodeRef substitute_node(const NodeRef& root, const Substitution& substitution);

/// Applies `substitution` to `root`. A buffer that `root` allocates is replaced by a new one if its
/// shape changes.
template <class Root>
Ref<const BaseOf<Root>> substitute(const Ref<const Root>& root, const Substitution& substitution) {
  return downcast<BaseOf<Root>>(substitute_node(root, substitution));
}

/// The base of passes whose result depends on where a node stands.
class Rewriter {
 public:
  virtual ~Rewriter() = default;
  virtual Expr expr(const Expr& e) { return children(e); }
  virtual Stmt stmt(const Stmt& s) { return children(s); }

 protected:
  template <class T>
  Ref<const T> children(const Ref<const T>& node) {
    return downcast<T>(map_children(node, [this](const NodeRef& child) { return any(child); }));
  }

 private:
  NodeRef any(const NodeRef& node);
};

template <class Range, class Change>
auto transformed(const Range& items, const Change& change) {
  std::vector<std::decay_t<decltype(change(*items.begin()))>> result;
  result.reserve(items.size());
  for (const auto& item : items) result.push_back(change(item));
  return result;
}

template <class Item>
std::vector<Item> joined(std::initializer_list<std::vector<Item>> parts) {
  std::vector<Item> all;
  for (const auto& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

template <class Range, class Item>
bool has(const Range& items, const Item& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

}  // namespace tenloom::ir
