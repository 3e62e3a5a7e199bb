// The base of passes that need to know the facts at each node.
#pragma once

#include "arith/facts.h"
#include "ir/traverse.h"

namespace tenloom::arith {

/// A rewriter that knows the ranges, bindings and conditions in force at each node.
class ScopedRewriter : public ir::Rewriter {
 public:
  explicit ScopedRewriter(Facts& facts) : facts_(facts) {}

  ir::Expr expr(const ir::Expr& e) override;
  ir::Stmt stmt(const ir::Stmt& s) override;

 protected:
  Facts& facts() const { return facts_; }

  /// The number of conditions that guard the current node.
  int guard_count() const { return guards_; }
  /// The loops and block axes around the current node, with their extents.
  const std::vector<std::pair<ir::VarRef, ir::Expr>>& ranges() const { return ranges_; }

  /// Lets a subclass normalise a condition, an extent or a bound value before it is assumed.
  virtual ir::Expr as_fact(const ir::Expr& e) { return e; }

 private:
  class NodeScope;

  ir::Expr expr_where(const ir::Expr& condition, bool holds, const ir::Expr& e);
  ir::Stmt stmt_where(const ir::Expr& condition, bool holds, const ir::Stmt& s);
  ir::Stmt block(const ir::Block& block);
  ir::Stmt init_of(const ir::Block& block);

  Facts& facts_;
  int guards_ = 0;
  std::vector<std::pair<ir::VarRef, ir::Expr>> ranges_;
};

}  // namespace tenloom::arith
