// The table of rewrite rules, and their pattern matcher.
#include "arith/rules.h"

#include <algorithm>
#include <array>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::arith {

using namespace ir;

namespace {

std::vector<Rule> build_rules(DType dtype) {
  const Expr x = make_var("x", dtype);
  const Expr y = make_var("y", dtype);
  const Expr c0 = make_var("c0", dtype);
  const Expr c1 = make_var("c1", dtype);
  const Expr p = make_var("p", kBool);
  const Expr zero = constant(dtype, 0);
  const Expr one = constant(dtype, 1);
  const Expr yes = bool_constant(true);
  const Expr no = bool_constant(false);

  std::vector<Rule> rules{
      {select(p, x, x), x},
      {if_then_else(p, x, x), x},
      {select(logical_not(p), x, y), select(p, y, x)},
      {if_then_else(logical_not(p), x, y), if_then_else(p, y, x)},
      {logical_not(eq(x, y)), ne(x, y)},
      {logical_not(ne(x, y)), eq(x, y)},
      {lt(x, x), no},
  };
  const auto add = [&](std::initializer_list<Rule> more) { rules.insert(rules.end(), more); };
  // clang-format off
  if (dtype.is_bool()) add({
      {logical_not(logical_not(x)), x},
      {x & logical_not(x), no},
      {x | logical_not(x), yes},
      {select(p, yes, no), p},
      {if_then_else(p, yes, no), p},
  });
  if (!dtype.is_bool()) add({
      {min(x, x), x},
      {max(x, x), x},
  });
  // Little else holds for floats: x * 0 and x - x may be NaN, and x + 0 changes -0.
  if (dtype.is_float()) add({
      {x * one, x},
      {one * x, x},
      {x / one, x},
      {x - zero, x},
  });
  if (!dtype.is_float()) add({
      {x & x, x},
      {x | x, x},
      {x ^ x, zero},
      {eq(x, x), yes},
      {ne(x, x), no},
      {le(x, x), yes},
      {logical_not(lt(x, y)), le(y, x)},
      {logical_not(le(x, y)), lt(y, x)},
  });
  // These hold even when integers wrap.
  if (dtype.is_integer()) add({
      {x * zero, zero},
      {x - x, zero},
      {x % one, zero},
      {(x + y) - y, x},
      {(x + y) - x, y},
      {(x - y) + y, x},
      {(x + c0) + c1, x + (c0 + c1)},
      {(x * c0) * c1, x * (c0 * c1)},
      {(x % c0) % c0, x % c0},
      {min(min(x, c0), c1), min(x, min(c0, c1))},
      {max(max(x, c0), c1), max(x, max(c0, c1))},
  });
  // On indices, the builders have already folded a few of the patterns to a leaf.
  std::erase_if(rules, [](const Rule& rule) { return rule.pattern->size == 1; });
  return rules;
}

bool match(const Expr& pattern, const Expr& e, Substitution& bound) {
  if (pattern->dtype != e->dtype) return false;
  if (const auto* wildcard = pattern.as<Var>()) {
    if (wildcard->name[0] == 'c' && !is_constant(e)) return false;
    return same(bound.try_emplace(pattern, e).first->second, e);
  }
  if (const auto* shape = pattern.as<Binary>()) {
    const Binary* op = as_binary(e, shape->op);
    return op && match(shape->a, op->a, bound) && match(shape->b, op->b, bound);
  }
  if (const auto* shape = pattern.as<Call>()) {
    const Call* op = as_call(e, shape->op);
    return op && std::ranges::equal(shape->args, op->args, [&](const Expr& a, const Expr& b) {
             return match(a, b, bound);
           });
  }
  return same(pattern, e);
}

/// Fills in a replacement through the builders, so that constants fold.
Expr instantiate(const Expr& replacement, const Substitution& bound) {
  const auto fill = [&](const Expr& part) { return instantiate(part, bound); };
  if (replacement.as<Var>()) return downcast<ExprNode>(bound.at(replacement));
  if (const auto* op = replacement.as<Binary>()) return binary(op->op, fill(op->a), fill(op->b));
  if (const auto* op = replacement.as<Call>()) return call(op->op, transformed(op->args, fill));
  return replacement;
}

DType operand_dtype(const Expr& e) {
  if (const Call* negation = as_call(e, Intrinsic::kNot)) {
    return negation->args[0].as<Binary>() ? operand_dtype(negation->args[0]) : e->dtype;
  }
  return e.as<Binary>() ? e.as<Binary>()->a->dtype : e->dtype;
}

}  // namespace

const std::vector<Rule>& rules_for(DType dtype) {
  static constexpr std::array kTypes{kBool,    kIndex,    kInt8,    kInt16,  kInt32,
                                     kInt64,   kUInt8,    kUInt16,  kUInt32, kUInt64,
                                     kFloat16, kBFloat16, kFloat32, kFloat64};
  static const auto* const tables = [] {
    auto* all = new std::vector(transformed(kTypes, build_rules));
    all->emplace_back();  // For every other dtype.
    return all;
  }();
  return (*tables)[std::ranges::find(kTypes, dtype) - kTypes.begin()];
}

Expr apply_rules(const Expr& e) {
  if (e->has_effects || (!e.as<Binary>() && !e.as<Call>())) return nullptr;
  for (const Rule& rule : rules_for(operand_dtype(e))) {
    Substitution bound;
    if (match(rule.pattern, e, bound)) return instantiate(rule.replacement, bound);
  }
  return nullptr;
}

}  // namespace tenloom::arith
