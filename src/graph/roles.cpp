#include "graph/roles.h"

#include <array>

#include "graph/graph.h"
#include "ir/attributes.h"
#include "runtime/text.h"

namespace tenloom::graph {

using namespace ir;

namespace {

constexpr auto kNames = std::to_array<std::string_view>({"input", "constant", "state", "output"});

Role role_named(const NodeRef& item) {
  const auto* name = item.as<StringImm>();
  const auto* found = name ? std::ranges::find(kNames, name->value) : kNames.end();
  if (found == kNames.end()) fail(ErrorKind::kValue, "a role is one of: ", join(kNames));
  return static_cast<Role>(found - kNames.begin());
}

}  // namespace

Roles::Roles(const PrimFunc& func) : held_(find_attribute(func.attributes, kHeldOutputs)) {
  const Buffers buffers = buffers_of(func);
  const NodeRef given = find_attribute(func.attributes, kRoles);
  if (given && (!given.as<Tuple>() || given.as<Tuple>()->items.size() != buffers.size())) {
    fail(ErrorKind::kValue, "'", func.name, "' needs a role for each of its ", buffers.size(),
         " tensors");
  }
  for (const BufferRef& buffer : buffers) {
    roles_.emplace_back(buffer,
                        given ? role_named(given.as<Tuple>()->items[roles_.size()]) : Role::kInput);
  }
}

Role Roles::of(const NodeRef& param) const {
  const auto found =
      std::ranges::find_if(roles_, [&](auto& entry) { return entry.first == param; });
  return found == roles_.end() ? Role::kInput : found->second;
}

Buffers Roles::buffers(Role role) const {
  Buffers buffers;
  for (const auto& [buffer, own] : roles_) {
    if (own == role) buffers.push_back(buffer);
  }
  return buffers;
}

std::optional<DType> Roles::held_dtype(const Buffer& output) const {
  std::optional<DType> dtype;
  for_each<Attribute>(held_, [&](const Attribute& entry) {
    if (entry.key == output.name && entry.value.as<StringImm>())
      dtype = DType::parse(entry.value.as<StringImm>()->value);
  });
  return dtype;
}

}  // namespace tenloom::graph
