// The context of the prover and the simplifier: known ranges, inequalities and conditions.
#pragma once

#include <vector>

#include "arith/interval.h"
#include "arith/polynomial.h"
#include "ir/loops.h"

namespace tenloom::arith {

/// What is known about integers at some place in a function, and what follows from it. Nothing
/// that reads memory is remembered, since a store may change it.
class Facts {
 public:
  /// On destruction, forgets every fact that was assumed during its lifetime.
  class Scope {
   public:
    explicit Scope(Facts& facts)
        : facts_(facts),
          ranges_(facts.ranges_.size()),
          inequalities_(facts.inequalities_.size()),
          truths_(facts.truths_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Facts& facts_;
    size_t ranges_;
    size_t inequalities_;
    size_t truths_;
  };

  /// Assumes `0 <= var < extent`.
  void assume_range(const ir::VarRef& var, const ir::Expr& extent);
  void assume_ranges(const ir::Loops& loops);
  void assume_equal(const ir::VarRef& var, const ir::Expr& value);
  void assume(const ir::Expr& condition, bool holds = true);

  /// The bounds of an integer or a bool. Those of a vector cover every lane.
  Interval bounds(const ir::Expr& e) const;
  Interval bounds(const Polynomial& p) const;
  bool proves_non_negative(const Polynomial& p) const;
  /// The truth value of `condition`, if that very expression was assumed.
  std::optional<bool> recall(const ir::Expr& condition) const;

 private:
  class Prover;

  struct Range {
    ir::Expr atom;
    Interval interval;
  };

  void assume_non_negative(const Polynomial& slack);
  void assume_positive_factor(const ir::Expr& atom);
  Interval computed_bounds(const ir::Expr& e) const;
  Interval binary_bounds(const ir::Binary& e) const;

  std::vector<Range> ranges_;  // Outermost first.
  std::vector<Polynomial> inequalities_;
  std::vector<std::pair<ir::Expr, bool>> truths_;
};

}  // namespace tenloom::arith
