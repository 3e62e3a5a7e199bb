// Traversal and rewriting, derived from each node's list of fields.
#include "ir/traverse.h"

#include <unordered_set>

#include "ir/build.h"
#include "ir/reflect.h"
#include "ir/stack.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

// Below this size, visiting a shared subtree again costs less than remembering it.
constexpr uint32_t kRememberedSize = 256;

bool is_leaf(const Node& node) { return node.size == 1; }

/// A set of buffers in insertion order. The first few are searched linearly, which is faster than
/// hashing them.
class BufferList {
 public:
  void add(const BufferRef& buffer) {
    constexpr size_t kShort = 16;
    const auto head = std::span(buffers_).first(std::min(buffers_.size(), kShort));
    if (!has(head, buffer) && (head.size() < kShort || rest_.insert(buffer).second))
      buffers_.push_back(buffer);
  }
  Buffers take() { return std::move(buffers_); }

 private:
  Buffers buffers_;
  std::unordered_set<BufferRef> rest_;
};

class Walker {
 public:
  explicit Walker(FunctionRef<void(const Node&)> use) : use_(use) {}

  void operator()(const Node& node) {
    if (node.size >= kRememberedSize && !seen_.insert(&node).second) return;
    use_(node);
    if (!is_leaf(node)) for_each_child(node, [this](const Node& child) { (*this)(child); });
  }

 private:
  FunctionRef<void(const Node&)> use_;
  std::unordered_set<const Node*> seen_;
};

class BottomUp {
 public:
  explicit BottomUp(FunctionRef<NodeRef(const NodeRef&)> change) : change_(change) {}

  NodeRef operator()(const NodeRef& node) {
    if (is_leaf(*node)) return change_(node);
    if (const auto found = done_.find(node.get()); found != done_.end()) return found->second;
    NodeRef result = change_(map_children(node, [this](const NodeRef& n) { return (*this)(n); }));
    done_.emplace(node.get(), result);
    return result;
  }

 private:
  FunctionRef<NodeRef(const NodeRef&)> change_;
  std::unordered_map<const Node*, NodeRef> done_;
};

/// Calls `use` on each child of a node, except in the fields that define a variable.
template <class T, class Use>
void for_each_use(T& node, const Use& use) {
  for_each_field(node, [&](auto& field) {
    for_each_node_in(field, [&]<class Child>(Child& child) {
      if constexpr (!std::is_same_v<std::remove_const_t<Child>, VarRef>) use(child);
    });
  });
}

}  // namespace

void for_each_child(const Node& node, FunctionRef<void(const Node&)> use) {
  descend_into(node);
  visit(node, [&](const auto& typed) {
    for_each_field(typed, [&](const auto& field) {
      for_each_node_in(field, [&](const auto& child) { use(*child); });
    });
  });
}

std::vector<NodeRef> definitions(const Node& node) {
  std::vector<NodeRef> items;
  visit(node, [&]<class T>(const T& typed) {
    for_each_field(typed, [&](const auto& field) {
      for_each_node_in(field, [&]<class Child>(const Child& child) {
        if constexpr (std::is_same_v<Child, AxisRef>) {
          items.emplace_back(child->var);
        } else if constexpr ((std::is_same_v<Child, VarRef> && !std::is_same_v<T, Axis>) ||
                             (std::is_same_v<Child, BufferRef> &&
                              (std::is_same_v<T, Allocate> || std::is_same_v<T, ExternOp>))) {
          items.emplace_back(child);
        }
      });
    });
  });
  if (node.kind == Kind::kPrimFunc) {
    for (const NodeRef& param : static_cast<const PrimFunc&>(node).params) {
      if (!has(items, param)) items.push_back(param);
      if (!param.as<Buffer>()) continue;
      for (const Expr& extent : param.as<Buffer>()->shape) {
        for_each<Var>(extent, [&](const Var& size) {
          if (!has(items, NodeRef(&size))) items.emplace_back(&size);
        });
      }
    }
  }
  return items;
}

std::vector<const Node*> post_order(const Node& root) {
  std::vector<const Node*> order;
  std::unordered_set<const Node*> entered;
  std::vector<std::pair<const Node*, bool>> stack{{&root, false}};
  while (!stack.empty()) {
    const auto [node, children_done] = stack.back();
    stack.pop_back();
    if (children_done) {
      order.push_back(node);
    } else if (entered.insert(node).second) {
      stack.emplace_back(node, true);
      const auto first_child = std::ssize(stack);
      for_each_child(*node, [&](const Node& child) { stack.emplace_back(&child, false); });
      std::reverse(stack.begin() + first_child, stack.end());
    }
  }
  return order;
}

void walk(const NodeRef& root, FunctionRef<void(const Node&)> use) {
  if (root) Walker{use}(*root);
}

bool uses(const NodeRef& root, const NodeRef& item) {
  bool found = false;
  walk(root, [&](const Node& node) { found |= &node == item.get(); });
  return found;
}

std::vector<NodeRef> free_items(const NodeRef& root) {
  std::vector<NodeRef> items;
  std::unordered_set<const Node*> known;
  const auto note = [&](const Node& node) {
    if (is_var_or_buffer(node) && known.insert(&node).second) items.emplace_back(&node);
  };
  walk(root, [&](const Node& node) {
    for (const NodeRef& defined : definitions(node)) {
      known.insert(defined.get());
      if (!defined.as<Buffer>()) continue;
      for (const Expr& extent : defined.as<Buffer>()->shape) walk(extent, note);
    }
    note(node);
  });
  return items;
}

Buffers buffers_read(const NodeRef& root) {
  BufferList buffers;
  for_each<Load>(root, [&](const Load& load) { buffers.add(load.buffer); });
  for_each<Address>(root, [&](const Address& address) {
    if (!address.writes) buffers.add(address.buffer);
  });
  return buffers.take();
}

Buffers buffers_written(const NodeRef& root) {
  BufferList buffers;
  walk(root, [&](const Node& node) {
    const bool is_out_pointer = Address::includes(node) && static_cast<const Address&>(node).writes;
    if (node.kind != Kind::kStore && node.kind != Kind::kCombine && !is_out_pointer) return;
    for_each_child(node, [&](const Node& child) {
      if (Buffer::includes(child)) buffers.add(static_cast<const Buffer*>(&child));
    });
  });
  return buffers.take();
}

Lifetimes lifetimes_in(const Stmts& statements) {
  Lifetimes lives;
  for (size_t i = 0; i < statements.size(); ++i) {
    for_each<Buffer>(statements[i], [&](const Buffer& buffer) {
      const auto entry = lives.try_emplace(&buffer, i, i).first;
      size_t& last_use = entry->second.second;
      last_use = i;
    });
  }
  return lives;
}

NodeRef map_children(const NodeRef& node, FunctionRef<NodeRef(const NodeRef&)> change) {
  if (is_leaf(*node)) return node;
  std::vector<NodeRef> changed;
  visit(*node, [&](const auto& typed) {
    for_each_use(typed, [&](const auto& child) { changed.emplace_back(child); });
  });
  // The recursion happens outside `visit`, to keep its stack frames small.
  bool differs = false;
  for (NodeRef& child : changed) {
    NodeRef replacement = change(child);
    differs |= replacement != child;
    child = std::move(replacement);
  }
  if (!differs) return node;
  return folded(visit(*node, [&](const auto& typed) -> NodeRef {
    return with(typed, [&](auto& copy) {
      auto next = changed.begin();
      for_each_use(copy, [&]<class T>(Ref<const T>& child) {
        child = (next++)->as<T>();
        if (!child) bug("a rewrite put the wrong kind of node in a ", name_of(node->kind));
      });
    });
  }));
}

NodeRef rewrite_node(const NodeRef& root, FunctionRef<NodeRef(const NodeRef&)> change) {
  return root ? BottomUp{change}(root) : nullptr;
}

NodeRef substitute_node(const NodeRef& root, const Substitution& substitution) {
  if (substitution.empty()) return root;
  return rewrite_node(root, [&](const NodeRef& node) {
    if (const auto* scope = node.as<Allocate>()) {
      Substitution resized;
      for (const BufferRef& buffer : scope->buffers) {
        const Exprs shape =
            transformed(buffer->shape, [&](const Expr& e) { return substitute(e, substitution); });
        if (shape != buffer->shape)
          resized[buffer] = with(*buffer, [&](Buffer& b) { b.shape = shape; });
      }
      return substitute_node(node, resized);
    }
    const auto found = is_var_or_buffer(*node) ? substitution.find(node) : substitution.end();
    return found == substitution.end() ? node : found->second;
  });
}

NodeRef Rewriter::any(const NodeRef& node) {
  if (node.as<ExprNode>()) return expr(downcast<ExprNode>(node));
  if (node.as<StmtNode>()) return stmt(downcast<StmtNode>(node));
  return children(node);
}

}  // namespace tenloom::ir
