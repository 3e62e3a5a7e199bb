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

/// Whether it is all indices, with no data left in it.
bool is_exact(const ir::Expr& e);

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

bool are_equal(const ir::Expr& a, const ir::Expr& b);

}  // namespace tenloom::te::graph
