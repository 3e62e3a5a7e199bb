// Arithmetic on the user's own integers, as if they could not overflow.
#pragma once

#include <unordered_map>

#include "arith/facts.h"

namespace tenloom::te::graph {

/// From `min` up to `min + extent`.
struct Range {
  ir::Expr min;
  ir::Expr extent;
};
using Ranges = std::unordered_map<ir::VarRef, Range>;

/// Pairs the user's variables with indices, and translates both ways.
class Twins {
 public:
  void pair(const ir::VarRef& user, const ir::VarRef& index);
  /// Variables that have no twin yet get one.
  ir::Expr with_indices(const ir::Expr& e);
  ir::Expr to_index(const ir::Expr& e);
  ir::Expr to_user(const ir::Expr& e) const;

 private:
  ir::Substitution indices_;
  ir::Substitution users_;
};

/// `e` with its integers in normal form, and its comparisons decided where the ranges allow.
ir::Expr simplified(const ir::Expr& e, const Ranges& ranges);

}  // namespace tenloom::te::graph
