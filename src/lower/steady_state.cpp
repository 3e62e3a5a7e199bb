#include "lower/steady_state.h"

#include <algorithm>

#include "arith/polynomial.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::lower {

using namespace ir;

namespace {

bool is_vector_code(const Stmt& s) {
  bool found = false;
  for_each<Store>(s, [&](const Store& write) { found |= write.value->dtype.is_vector(); });
  return found;
}

/// The bodies of the two paths. False unless each statement is a branch on the condition, or else a
/// prefetch, which both paths get.
bool separate_paths(const Stmts& body, SteadyState& state) {
  Stmts fast;
  Stmts slow;
  for (const Stmt& s : body) {
    const auto* branch = s.as<If>();
    if (branch && same(branch->condition, state.condition)) {
      fast.push_back(branch->then_case);
      if (branch->else_case) slow.push_back(branch->else_case);
    } else if (is_prefetch(s)) {
      fast.push_back(s);
      slow.push_back(s);
    } else {
      return false;
    }
  }
  state.fast = sequence(fast);
  state.slow = sequence(slow);
  return true;
}

/// Sets `trips` from the upper limits on `var`. False if the condition uses `var` in any other way
/// than in linear limits.
bool count_trips(const VarRef& var, SteadyState& state) {
  for (const Expr& limit : conjuncts(state.condition)) {
    if (!uses(limit, var)) continue;
    const int64_t step = arith::slack_along(limit, var).step;
    if (step == 0) return false;
    if (step > 0) continue;
    // The slack is not negative where the limit holds, so a truncating division is exact enough.
    const Binary& comparison = *limit.as<Binary>();
    const Expr slack = comparison.b - comparison.a - (comparison.op == BinaryOp::kLt ? 1 : 0);
    const Expr trips = binary(BinaryOp::kDiv, slack, index_constant(-step)) + 1;
    state.trips = state.trips ? min(state.trips, trips) : trips;
  }
  return true;
}

}  // namespace

std::optional<SteadyState> steady_state_of(const For& loop) {
  constexpr int64_t kFewestTrips = 4;  // A shorter loop would not repay entering another.
  if (as_int(loop.extent).value_or(kFewestTrips) < kFewestTrips) return std::nullopt;
  const Stmts body = statements_of(loop.body);
  const auto first = std::ranges::find_if(body, [](const Stmt& s) { return s.as<If>(); });
  if (first == body.end() || contains<For>(loop.body) || contains<While>(loop.body))
    return std::nullopt;
  SteadyState state;
  state.condition = first->as<If>()->condition;
  if (state.condition->is_volatile || has_runtime_check(state.condition) ||
      !separate_paths(body, state) || !is_vector_code(state.fast) || !count_trips(loop.var, state))
    return std::nullopt;
  return state;
}

}  // namespace tenloom::lower
