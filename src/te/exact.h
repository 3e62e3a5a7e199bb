// Simplifies and compares the user's int32 and int64 expressions as exact indices, which cannot
// overflow.
#pragma once

#include <unordered_map>

#include "arith/facts.h"

namespace tenloom::te::graph {

/// The integers from `min` up to, but not including, `min + extent`.
struct Range {
  ir::Expr min;
  ir::Expr extent;
};
using Ranges = std::unordered_map<ir::VarRef, Range>;

/// Whether `e` is made only of indices and conditions on them, with no value of a data type.
bool is_exact(const ir::Expr& e);

/// Pairs each of the user's integer variables with a "twin" of the index type, which the prover
/// understands, and translates expressions in both directions.
class Twins {
 public:
  void pair(const ir::VarRef& user, const ir::VarRef& index);
  /// `e` with each variable replaced by a cast of its twin. Variables that have no twin yet get
  /// one.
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
