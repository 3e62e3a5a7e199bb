// What each parameter of a function is to its caller.
#pragma once

#include <optional>

#include "ir/nodes.h"

namespace tenloom::graph {

enum class Role : uint8_t {
  kInput,     // Each call passes it. It may be written in place.
  kConstant,  // It is loaded once, and what follows from constants alone is computed then.
  kState,     // It belongs to a session, and keeps its values from call to call.
  kOutput,    // Its shape follows from the inputs', so a call can allocate it.
};

/// The roles that the attribute kRoles gives. Without it all parameters are inputs, and a scalar
/// always is one.
class Roles {
 public:
  explicit Roles(const ir::PrimFunc& func);

  Role of(const ir::NodeRef& param) const;
  ir::Buffers buffers(Role role) const;
  /// The dtype of an output that is given as a held tensor (`runtime/held.h`).
  std::optional<DType> held_dtype(const ir::Buffer& output) const;

 private:
  std::vector<std::pair<ir::BufferRef, Role>> roles_;
  ir::NodeRef held_;
};

}  // namespace tenloom::graph
