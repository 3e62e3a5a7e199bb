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

  /// Under how many conditions the current node is reached.
  int guard_count() const { return guards_; }
  /// The loops and block axes around the current node, with their extents.
  const std::vector<std::pair<ir::VarRef, ir::Expr>>& ranges() const { return ranges_; }

  /// The form in which a condition or an extent is learnt.
  virtual ir::Expr as_fact(const ir::Expr& e) { return e; }

 private:
  class Place;

  ir::Expr expr_where(const ir::Expr& condition, bool holds, const ir::Expr& e);
  ir::Stmt stmt_where(const ir::Expr& condition, bool holds, const ir::Stmt& s);
  ir::Stmt block(const ir::Block& block);
  ir::Stmt init_of(const ir::Block& block);

  Facts& facts_;
  int guards_ = 0;
  std::vector<std::pair<ir::VarRef, ir::Expr>> ranges_;
};

}  // namespace tenloom::arith
