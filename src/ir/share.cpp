// Finds the shared subexpressions, and the outermost place where each can safely be bound.
#include "ir/share.h"

#include <unordered_map>
#include <unordered_set>

#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

constexpr uint32_t kSmallTree = 400;
constexpr uint32_t kWorthNaming = 12;
constexpr uint32_t kMaxTree = 1000000;

using NodeSet = std::unordered_set<const Node*>;

class Namer {
 public:
  /// Binds the shared subexpressions of a region that is evaluated whole or not at all: the root,
  /// or a side of an if_then_else.
  Expr region(const Expr& root) {
    if (root->size <= kWorthNaming || names_.contains(root.get())) return replace(root);
    const std::vector<const Node*> order = post_order(*root);
    std::unordered_map<const Node*, int> references;
    // For each node, the variables in it that a Let between it and the root binds. A node that has
    // any cannot be hoisted to the root.
    std::unordered_map<const Node*, NodeSet> scoped;
    for (const Node* node : order) {
      if (!Let::includes(*node)) continue;
      const Node* var = static_cast<const Let*>(node)->var.get();
      scoped[var] = {var};
    }
    for (const Node* node : order) {
      NodeSet& own = scoped[node];
      for_each_child(*node, [&](const Node& child) {
        ++references[&child];
        own.insert(scoped[&child].begin(), scoped[&child].end());
      });
      if (Let::includes(*node)) own.erase(static_cast<const Let*>(node)->var.get());
    }
    const NodeSet certain = always_evaluated(*root);

    std::vector<std::pair<const Node*, Expr>> named;
    for (const Node* node : order) {
      if (!ExprNode::includes(*node) || node->size <= kWorthNaming || references[node] < 2 ||
          names_.contains(node) || !scoped[node].empty() ||
          (node->is_volatile && !certain.contains(node))) {
        continue;
      }
      named.emplace_back(node, replace(static_cast<const ExprNode*>(node)));
      names_[node] = make_var("t", named.back().second->dtype);
    }
    Expr result = replace(root);
    for (auto it = named.rbegin(); it != named.rend(); ++it) {
      result = let(names_.extract(it->first).mapped(), it->second, result);
    }
    return result;
  }

 private:
  /// The large subexpressions that are evaluated whichever way each if_then_else goes.
  NodeSet always_evaluated(const Node& root) {
    if (const auto found = certain_.find(&root); found != certain_.end()) return found->second;
    NodeSet certain;
    std::vector<const Node*> pending{&root};
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      if (node->size <= kWorthNaming || !certain.insert(node).second) continue;
      const auto* choice = Call::includes(*node) ? static_cast<const Call*>(node) : nullptr;
      if (!choice || choice->op != Intrinsic::kIfThenElse) {
        for_each_child(*node, [&](const Node& child) { pending.push_back(&child); });
        continue;
      }
      pending.push_back(choice->args[0].get());
      const NodeSet when_true = always_evaluated(*choice->args[1]);
      for (const Node* other : always_evaluated(*choice->args[2])) {
        if (when_true.contains(other)) certain.insert(other);
      }
    }
    return certain_[&root] = certain;
  }

  Expr replace(const Expr& e) {
    if (const auto found = names_.find(e.get()); found != names_.end()) return found->second;
    if (++steps_ > kMaxTree) {
      fail(ErrorKind::kValue, "an expression may have at most ", kMaxTree,
           " operations: split it into stages");
    }
    if (const Call* choice = as_call(e, Intrinsic::kIfThenElse)) {
      const auto side = [&](const Expr& s) {
        return s->size > kSmallTree ? region(s) : replace(s);
      };
      return if_then_else(replace(choice->args[0]), side(choice->args[1]), side(choice->args[2]));
    }
    return downcast<ExprNode>(map_children(e, [this](const NodeRef& child) {
      return child.as<ExprNode>() ? NodeRef(replace(downcast<ExprNode>(child))) : child;
    }));
  }

  std::unordered_map<const Node*, VarRef> names_;
  std::unordered_map<const Node*, NodeSet> certain_;
  uint32_t steps_ = 0;
};

}  // namespace

Expr name_shared(const Expr& e) { return e->size <= kSmallTree ? e : Namer().region(e); }

}  // namespace tenloom::ir
