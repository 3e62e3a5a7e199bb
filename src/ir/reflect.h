// Generic access to the fields of any node.
#pragma once

#include <string_view>
#include <type_traits>

#include "ir/nodes.h"
#include "ir/stack.h"

namespace tenloom::ir {

/// Calls `use` with a null pointer to the struct of `kind`.
template <class Use>
decltype(auto) with_type(Kind kind, const Use& use) {
  switch (kind) {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENLOOM_CASE(Name) \
  case Kind::k##Name: return use(static_cast<std::add_pointer_t<Name>>(nullptr));
    TENLOOM_NODE_KINDS(TENLOOM_CASE)
#undef TENLOOM_CASE
    // NOLINTEND(bugprone-macro-parentheses)
  }
  __builtin_unreachable();
}

/// Calls `use` with `node` cast to its concrete type.
template <class Use>
decltype(auto) visit(const Node& node, const Use& use) {
  descend_into(node);
  return with_type(node.kind, [&]<class T>(T*) { return use(static_cast<const T&>(node)); });
}

/// Calls `use(field)` for each field of a node's struct.
template <class T, class Use>
void for_each_field(T& node, const Use& use) {
  std::apply([&](auto&... field) { (use(field), ...); }, node.fields());
}

/// Calls `use(name, field)` for each field of a node's struct.
template <class T, class Use>
void for_each_named_field(T& node, const Use& use) {
  std::string_view names = T::kFieldNames;
  for_each_field(node, [&](auto& field) {
    const size_t comma = names.find(", ");
    use(names.substr(0, comma), field);
    if (comma != std::string_view::npos) names.remove_prefix(comma + 2);
  });
}

template <class T>
concept NodeField = std::is_convertible_v<T, NodeRef>;

template <class T>
concept ListField = NodeField<typename T::value_type>;

/// Calls `use(child)` for each node that a field refers to.
template <class Field, class Use>
void for_each_node_in(Field& field, const Use& use) {
  if constexpr (NodeField<std::remove_const_t<Field>>) {
    if (field) use(field);
  } else if constexpr (ListField<std::remove_const_t<Field>>) {
    for (auto& item : field) for_each_node_in(item, use);
  }
}

}  // namespace tenloom::ir
