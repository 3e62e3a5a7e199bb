// The closed set of IR node kinds, and what they have in common. Nodes are immutable and shared.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "tenloom/dtype.h"
#include "tenloom/object.h"

// clang-format off
#define TENLOOM_NODE_KINDS(X)                                                                   \
  X(IntImm) X(FloatImm) X(StringImm) X(Var) X(Cast) X(Binary) X(Call) X(Load) X(Let) X(Ramp)    \
  X(Broadcast) X(Shuffle) X(Address) X(Reduce) X(TensorRead)                                    \
  X(Store) X(Combine) X(Bind) X(For) X(While) X(If) X(Seq) X(Allocate) X(Evaluate) X(Assert)    \
  X(Return) X(Block)                                                                            \
  X(Buffer) X(Axis) X(Reducer) X(Requirement) X(Attribute) X(Tuple) X(PrimFunc)                 \
  X(SymbolicTensor) X(PlaceholderOp) X(ComputeOp) X(ExternOp) X(ScanOp) X(UpdateOp)             \
  X(BranchOp) X(LoopOp)
// clang-format on

/// Lists a node's fields, once. Construction, traversal, equality, hashing, JSON and the Python
/// attributes all follow from this list.
#define TENLOOM_NODE(Name, ...)                                   \
  static constexpr Kind kKind = Kind::k##Name;                    \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__;   \
  Name() { kind = kKind; }                                        \
  static bool includes(const Node& n) { return n.kind == kKind; } \
  auto fields() { return std::tie(__VA_ARGS__); }                 \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace tenloom::ir {

enum class Kind : uint8_t {
#define TENLOOM_ENUMERATOR(Name) k##Name,
  TENLOOM_NODE_KINDS(TENLOOM_ENUMERATOR)
#undef TENLOOM_ENUMERATOR
};

/// Passes recurse, so nesting is bounded well within a thread's stack.
inline constexpr int kMaxDepth = 2500;

struct Node : Object {
  static constexpr ObjectTag kTag = ObjectTag::kNode;
  static bool includes(const Node& /*node*/) { return true; }
  ObjectTag tag() const final { return kTag; }

  Kind kind{};
  // The depth and node count of the tree below this node, in which buffers and tensors are leaves.
  // The count saturates.
  uint16_t depth = 1;
  uint32_t size = 1;
  bool has_effects = false;  // It calls out, or may end the kernel, and so must run as written.
  bool is_volatile = false;  // It has effects or reads memory: its value may change.
};

struct ExprNode : Node {
  static bool includes(const Node& n) { return n.kind <= Kind::kTensorRead; }
  DType dtype;
};

struct StmtNode : Node {
  static bool includes(const Node& n) { return n.kind >= Kind::kStore && n.kind <= Kind::kBlock; }
};

using NodeRef = Ref<const Node>;
using Expr = Ref<const ExprNode>;
using Stmt = Ref<const StmtNode>;
using Exprs = std::vector<Expr>;
using Stmts = std::vector<Stmt>;

std::string_view name_of(Kind kind);
Kind kind_named(std::string_view name);

/// Computes a node's depth, size and flags from its children. Throws if the node is too deep.
void measure(Node& node);

/// Makes a node from its fields, in the order of its TENLOOM_NODE list. Trailing fields may be left
/// out, and then keep their defaults.
template <class T, class... Fields>
Ref<const T> make(Fields&&... fields) {
  T* node = new T;
  Ref<const T> result(node);
  [&]<size_t... kPlaces>(std::index_sequence<kPlaces...>) {
    ((std::get<kPlaces>(node->fields()) = std::forward<Fields>(fields)), ...);
  }(std::index_sequence_for<Fields...>());
  measure(*node);
  return result;
}

/// A copy of `original` that `edit` has changed.
template <class T, class Edit>
Ref<const T> with(const T& original, const Edit& edit) {
  T* node = new T(original);
  Ref<const T> result(node);
  edit(*node);
  measure(*node);
  return result;
}

/// An unchecked cast, for a node that is known to be a `T`.
template <class T, class From>
Ref<const T> downcast(const Ref<const From>& node) {
  return Ref<const T>(static_cast<const T*>(static_cast<const Node*>(node.get())));
}

}  // namespace tenloom::ir
