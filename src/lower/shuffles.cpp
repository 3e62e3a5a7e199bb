// Finds the gathers and strided stores that contiguous accesses can replace.
#include "lower/shuffles.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "ir/work.h"

namespace tenloom::lower {

using namespace ir;
using arith::Polynomial;

namespace {

/// The values of the stores at the start of `steps`, if those fill a run.
Exprs values_filling_run(std::span<const Stmt> steps) {
  const auto* first = steps[0].as<Store>();
  const auto* line = first ? first->indices[0].as<Ramp>() : nullptr;
  const int64_t count = line ? as_int(line->stride).value_or(0) : 0;
  if (count < 2 || count > kMaxShuffledStride || count > std::ssize(steps) || line->is_volatile)
    return {};
  Exprs values;
  for (const Stmt& step : steps.first(count)) {
    const auto* write = step.as<Store>();
    const auto* own = write ? write->indices[0].as<Ramp>() : nullptr;
    if (!own || write->buffer != first->buffer || !same(write->mask, first->mask) ||
        !same(own->stride, line->stride) || uses(write->value, first->buffer) ||
        Polynomial::of(own->base - line->base).as_constant() != std::ssize(values))
      return {};
    values.push_back(write->value);
  }
  return values;
}

Stmt interleaved_store(const Store& first, Exprs values) {
  const int count = static_cast<int>(values.size());
  const int lanes = first.value->dtype.lanes;
  // A shuffle takes two vectors of one width, so three or four are first joined in pairs.
  if (count > 2) {
    const auto concatenated = [&](const Exprs& pair) {
      return shuffled(pair, 2 * lanes, [&](int i) { return i % (lanes * std::ssize(pair)); });
    };
    values = {concatenated({values[0], values[1]}),
              concatenated({values.begin() + 2, values.end()})};
  }
  return store(
      first.buffer, {ramp(first.indices[0].as<Ramp>()->base, index_constant(1), count * lanes)},
      shuffled(values, count * lanes, [&](int i) { return i % count * lanes + i / count; }),
      first.mask ? shuffled({first.mask}, count * lanes, [&](int i) { return i / count; })
                 : nullptr);
}

/// Rewrites a piecewise linear subscript as a linear function of the lane, and collects the
/// conditions under which the two are equal. A linear inequality holds in every lane if it holds in
/// the first and the last.
class Linearizer {
 public:
  Linearizer(VarRef lane, int lanes) : lane_(std::move(lane)), lanes_(lanes) {}

  Exprs conditions;

  /// The linear form of `e`, or null if it has none.
  Expr line(const Expr& e) {
    if (e == lane_ || !uses(e, lane_)) return e;
    if (const Call* check = as_call(e, Intrinsic::kCheckIndex)) {
      const Expr index = line(check->args[0]);
      if (index) require(le(0, index) & lt(index, check->args[1]));
      return index;
    }
    const auto* op = e.as<Binary>();
    const Expr a = op && e->dtype == kIndex ? line(op->a) : nullptr;
    const Expr b = a ? line(op->b) : nullptr;
    if (!b) return nullptr;
    using enum BinaryOp;
    switch (op->op) {
      case kAdd:
      case kSub: return binary(op->op, a, b);
      case kMul: return uses(a, lane_) && uses(b, lane_) ? nullptr : a * b;
      case kMin:
      case kMax: {
        const bool takes_a = slope(a) == 1 || !uses(b, lane_);
        require((op->op == kMin) == takes_a ? le(a, b) : le(b, a));
        return takes_a ? a : b;
      }
      case kFloorDiv:
      case kFloorMod: {
        if (uses(b, lane_) || as_int(b).value_or(INT64_MAX) <= lanes_) return nullptr;
        const Expr quotient = at(a, 0) / b;
        require(lt(0, b) & le(quotient * b, a) & lt(a, quotient * b + b));
        return op->op == kFloorDiv ? quotient : a - quotient * b;
      }
      default: return nullptr;
    }
  }

 private:
  Expr at(const Expr& e, int lane) const { return substitute(e, {{lane_, index_constant(lane)}}); }
  void require(const Expr& condition) {
    conditions.push_back(at(condition, 0) & at(condition, lanes_ - 1));
  }
  std::optional<int64_t> slope(const Expr& e) const {
    const auto form = Polynomial::of(e).linear_in(lane_);
    return form ? form->slope.as_constant() : std::nullopt;
  }

  VarRef lane_;
  int lanes_;
};

}  // namespace

Expr shuffled(const Exprs& vectors, int lanes, FunctionRef<int64_t(int)> pick) {
  Exprs picks;
  for (int i = 0; i < lanes; ++i) picks.push_back(constant(kInt32, pick(i)));
  return make<Shuffle>(vectors[0]->dtype.with_lanes(lanes), vectors, picks);
}

std::optional<LinearPiece> main_linear_piece(const Expr& index, const VarRef& lane, int lanes) {
  constexpr uint32_t kMaxSize = 200;
  if (index->size > kMaxSize) return std::nullopt;
  Linearizer linearizer(lane, lanes);
  const Expr line = linearizer.line(index);
  const Expr holds = all_of(linearizer.conditions);
  if (!line || linearizer.conditions.empty() || holds->size > 10 * kMaxSize || holds->is_volatile ||
      has_runtime_check(holds))
    return std::nullopt;
  return LinearPiece{line, arith::simplify(holds)};
}

Expr load_by_pattern(const Load& read, const VarRef& lane, int lanes) {
  const Polynomial position = Polynomial::of(read.indices[0]);
  Polynomial pattern;
  for (const Polynomial::Term& term : position.terms()) {
    if (uses(Polynomial::term(term).to_expr(), lane)) pattern = pattern + Polynomial::term(term);
  }
  const Expr offset = pattern.to_expr();
  std::vector<int64_t> offsets;
  for (int i = 0; i < lanes; ++i) {
    const auto known = as_int(substitute(offset, {{lane, index_constant(i)}}));
    if (!known || std::abs(*known) > INT32_MAX) return nullptr;
    offsets.push_back(*known);
  }
  const int64_t least = std::ranges::min(offsets);
  const int64_t count = std::ranges::max(offsets) - least + 1;
  if (count > kMaxShuffledStride * lanes) return nullptr;
  const Expr first = (position - pattern + least).to_expr();
  if (count == 1) return load(read.buffer, {first});
  return shuffled({load(read.buffer, {ramp(first, index_constant(1), static_cast<int>(count))})},
                  lanes, [&](int i) { return offsets[i] - least; });
}

Stmt interleave_stores(const Stmt& steps) {
  const Stmts all = statements_of(steps);
  Stmts joined;
  for (size_t i = 0; i < all.size();) {
    const Exprs values = values_filling_run(std::span(all).subspan(i));
    joined.push_back(values.empty() ? all[i] : interleaved_store(*all[i].as<Store>(), values));
    i += std::max<size_t>(values.size(), 1);
  }
  return sequence(joined);
}

}  // namespace tenloom::lower
