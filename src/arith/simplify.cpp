// Simplifies indices through polynomials and the prover, and data through the rewrite rules.
#include "arith/simplify.h"

#include "arith/division.h"
#include "arith/rules.h"
#include "arith/scoped_rewriter.h"
#include "ir/build.h"
#include "ir/compare.h"

namespace tenloom::arith {

using namespace ir;

namespace {

class Simplifier final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

  Expr expr(const Expr& e) override {
    if (is_constant(e)) return e;
    if (e->has_effects) return ScopedRewriter::expr(e);
    return e->dtype == kIndex ? polynomial(e).to_expr() : data(e);
  }

  Stmt stmt(const Stmt& s) override {
    Stmt result = ScopedRewriter::stmt(s);
    if (const auto* steps = result.as<Seq>()) return sequence(steps->seq);
    if (const auto* loop = result.as<For>()) {
      // In a loop of one iteration, the variable has already been simplified to zero.
      const bool is_single = is_int(loop->extent, 1) && !contains<Block>(result);
      if (is_single || is_empty(loop->body)) return loop->body;
    }
    if (const auto* scope = result.as<Allocate>(); scope && is_empty(scope->body))
      return scope->body;
    return result;
  }

  Polynomial polynomial(const Expr& e) { return recombine(facts(), expanded(e)); }

 private:
  Polynomial expanded(const Expr& e) {
    if (const auto* imm = e.as<IntImm>()) return imm->value;
    const auto* op = e.as<Binary>();
    if (!op) return atom(e.as<Var>() ? e : data(e));
    if (op->op == BinaryOp::kAdd) return expanded(op->a) + expanded(op->b);
    if (op->op == BinaryOp::kSub) return expanded(op->a) - expanded(op->b);
    return operation(op->op, polynomial(op->a), polynomial(op->b));
  }

  Polynomial atom(const Expr& e) {
    const Interval range = facts().bounds(e);
    return range.is_point() ? range.lo : Polynomial::of(e);
  }

  Polynomial operation(BinaryOp op, const Polynomial& a, const Polynomial& b) {
    using enum BinaryOp;
    if (op == kMul) return a * b;
    if (op == kFloorDiv) return quotient(facts(), a, b);
    if (op == kFloorMod) return remainder(facts(), a, b);
    if (op == kMin || op == kMax) {
      if (holds(b - a)) return op == kMin ? a : b;
      if (holds(a - b)) return op == kMin ? b : a;
    }
    if ((op == kDiv || op == kMod) && holds(a) && holds(b)) {
      return operation(op == kDiv ? kFloorDiv : kFloorMod, a, b);
    }
    const int64_t number = b.as_constant().value_or(-1);
    if ((op == kShiftLeft || op == kShiftRight) && number >= 0 && number < 62) {
      return operation(op == kShiftLeft ? kMul : kFloorDiv, a, int64_t{1} << number);
    }
    const bool is_low_mask = number >= 0 && number < INT64_MAX && (number & (number + 1)) == 0;
    if (op == kAnd && is_low_mask) return remainder(facts(), a, number + 1);
    return atom(by_rules(op, a.to_expr(), b.to_expr()));
  }

  bool holds(const Polynomial& slack) const { return facts().proves_non_negative(slack); }

  /// Simplifies the comparison `op(a, b)` of two indices, given `gap = b - a`.
  Expr compare_indices(BinaryOp op, const Polynomial& gap) {
    if (op == BinaryOp::kLt) return compare_indices(BinaryOp::kLe, gap - 1);
    const bool at_most = holds(gap);
    if (op == BinaryOp::kLe) {
      if (at_most) return bool_constant(true);
      return holds(gap * -1 - 1) ? bool_constant(false) : non_negative(gap.tightened());
    }
    if (at_most && holds(gap * -1)) return bool_constant(op == BinaryOp::kEq);
    if (holds(gap - 1) || holds(gap * -1 - 1)) return bool_constant(op == BinaryOp::kNe);
    const Polynomial variable = gap - gap.constant();
    const int64_t sign = variable.terms()[0].coefficient > 0 ? 1 : -1;
    return operate(op, (variable * sign).to_expr(), -sign * gap.constant());
  }

  Expr compare_data(BinaryOp op, const Expr& a, const Expr& b) {
    if (a->dtype.is_integer() && !a->dtype.is_vector()) {
      const Interval gap = facts().bounds(b) - facts().bounds(a);
      const int64_t least = op == BinaryOp::kLt ? 1 : 0;
      if (op == BinaryOp::kEq || op == BinaryOp::kNe) {
        if (gap.lo > 0 || gap.hi < 0) return bool_constant(op == BinaryOp::kNe);
      } else if (gap.lo >= least || gap.hi < least) {
        return bool_constant(gap.lo >= least);
      }
    }
    return by_rules(op, a, b);
  }

  static Expr by_rules(const Expr& e) {
    const Expr rewritten = apply_rules(e);
    return rewritten ? by_rules(rewritten) : e;
  }

  static Expr by_rules(BinaryOp op, const Expr& a, const Expr& b) {
    using enum BinaryOp;
    const bool commutes = op == kAdd || op == kMul || op == kMin || op == kMax;
    return by_rules(commutes && a.as<IntImm>() ? binary(op, b, a) : binary(op, a, b));
  }

  Expr data(const Expr& e) {
    Expr result = e.as<Binary>() ? binary_data(*e.as<Binary>()) : other_data(e);
    const auto known = result->dtype == kBool ? facts().recall(result) : std::nullopt;
    return known ? bool_constant(*known) : result;
  }

  Expr binary_data(const Binary& e) {
    if (e.a->dtype == kIndex) return compare_indices(e.op, polynomial(e.b - e.a));
    const Expr a = expr(e.a);
    return is_comparison(e.op) ? compare_data(e.op, a, expr(e.b)) : by_rules(e.op, a, expr(e.b));
  }

  Expr other_data(const Expr& e) {
    Expr result = ScopedRewriter::expr(e);
    if (const auto* conversion = result.as<Cast>()) return cast(result->dtype, conversion->value);
    const auto* intrinsic = result.as<Call>();
    if (!intrinsic || !is_operator(intrinsic->op)) return result;
    return by_rules(call(intrinsic->op, intrinsic->args));
  }
};

}  // namespace

Expr simplify(const Expr& e, Facts& facts) { return Simplifier(facts).expr(e); }

Expr simplify(const Expr& e) {
  Facts none;
  return simplify(e, none);
}

Stmt simplify(const Stmt& s, Facts& facts) { return Simplifier(facts).stmt(s); }

Stmt simplify(const Stmt& s) {
  Facts none;
  return simplify(s, none);
}

Polynomial normal_form(const Expr& index, Facts& facts) {
  return Simplifier(facts).polynomial(index);
}

bool can_prove(const Expr& condition, Facts& facts) {
  return is_int(simplify(condition, facts), 1);
}

bool can_prove(const Expr& condition) { return is_int(simplify(condition), 1); }

}  // namespace tenloom::arith
