// Translates between the user's integers and indices, so that the index simplifier can serve both.
#include "te/exact.h"

#include <utility>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/index.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

bool is_int32_or_int64(DType dtype) { return dtype == kInt32 || dtype == kInt64; }

/// Puts a variable in place of each integer that is truncated from a float formula of sizes, as the
/// extent of a resized image is. Sums of such extents then have a normal form too.
class Truncations final : public Rewriter {
 public:
  Expr expr(const Expr& e) override {
    const auto* conversion = e.as<Cast>();
    if (!conversion || !is_int32_or_int64(e->dtype) || !conversion->value->dtype.is_float() ||
        e->is_volatile || contains<TensorRead>(e))
      return children(e);
    for (const auto& [name, value] : values_) {
      if (same(downcast<ExprNode>(value), e)) return downcast<ExprNode>(name);
    }
    const VarRef name = make_var("truncated", e->dtype);
    values_[name] = e;
    return name;
  }

  Expr restored(const Expr& e) const { return values_.empty() ? e : substitute(e, values_); }

 private:
  Substitution values_;
};

class Simplifier final : public Rewriter {
 public:
  explicit Simplifier(const Ranges& ranges) {
    for (const auto& [var, range] : ranges) {
      const Expr offset = twins_.to_index(var) - twins_.to_index(range.min);
      facts_.assume(le(0, offset) & lt(offset, twins_.to_index(range.extent)));
    }
  }

  Expr expr(const Expr& e) override {
    if (is_int32_or_int64(e->dtype) || e->dtype == kBool) {
      const Expr exact = e->dtype == kBool ? as_guard(twins_.with_indices(e)) : twins_.to_index(e);
      if (is_exact(exact)) return cast(e->dtype, twins_.to_user(arith::simplify(exact, facts_)));
    }
    const Expr result = children(e);
    return result.as<Binary>() ? arith::simplify(result) : result;
  }

 private:
  Twins twins_;
  arith::Facts facts_;
};

}  // namespace

bool is_exact(const Expr& e) {
  bool exact = true;
  for_each<ExprNode>(
      e, [&](const ExprNode& part) { exact &= part.dtype == kIndex || part.dtype == kBool; });
  return exact;
}

void Twins::pair(const VarRef& user, const VarRef& index) {
  indices_[user] = cast(user->dtype, index);
  users_[index] = user;
}

Expr Twins::with_indices(const Expr& e) {
  // A twin keeps its variable's serial number, so that equal sums get the same normal form.
  for_each<Var>(e, [&](const Var& var) {
    if (is_int32_or_int64(var.dtype) && !indices_.contains(&var))
      pair(&var, with(var, [](Var& index) { index.dtype = kIndex; }));
  });
  return substitute(e, indices_);
}

Expr Twins::to_index(const Expr& e) { return as_index(with_indices(e)); }

Expr Twins::to_user(const Expr& e) const {
  if (const auto found = users_.find(e); found != users_.end())
    return downcast<ExprNode>(found->second);
  if (const auto* number = e.as<IntImm>(); number && e->dtype == kIndex) {
    return constant(std::in_range<int32_t>(number->value) ? kInt32 : kInt64, number->value);
  }
  if (const auto* op = e.as<Binary>()) return binary(op->op, to_user(op->a), to_user(op->b));
  if (const auto* conversion = e.as<Cast>()) {
    return e->dtype == kIndex ? to_user(conversion->value)
                              : cast(e->dtype, to_user(conversion->value));
  }
  const auto* op = e.as<Call>();
  if (op && is_operator(op->op))
    return call(op->op, transformed(op->args, [this](const Expr& arg) { return to_user(arg); }));
  return e.as<Var>() ? as_data(downcast<Var>(e)) : e;
}

Expr simplified(const Expr& e, const Ranges& ranges) {
  Truncations truncations;
  const Expr named = truncations.expr(e);
  return truncations.restored(Simplifier(ranges).expr(named));
}

bool are_equal(const Expr& a, const Expr& b) { return is_int(simplified(eq(a, b), {}), 1); }

}  // namespace tenloom::te::graph
