// The cycle estimates of operations and of loop iterations.
#include "ir/work.h"

#include <algorithm>
#include <cmath>

#include "ir/build.h"
#include "ir/dots.h"
#include "ir/traverse.h"

namespace tenloom::ir {

namespace {

// Estimates saturate here: far above the work that is worth a thread, and small enough that the
// square fits in 64 bits.
constexpr int64_t kMaxCycles = int64_t{1} << 24;

constexpr int64_t kUnknownTrips = 256;

class Estimator {
 public:
  explicit Estimator(const VarRef& loop) : inside_{loop} {}

  Expr cycles(const Stmt& s) {
    if (const auto* loop = s.as<For>()) {
      const Expr count = max(min(trips(loop->extent), kMaxCycles), 0);
      inside_.push_back(loop->var);
      return min(count * cycles(loop->body), kMaxCycles);
    }
    if (const auto* binding = s.as<Bind>()) {
      inside_.push_back(binding->var);
      return cycles(binding->body) + operation_cycles(binding->value) / 2;
    }
    if (const auto* branch = s.as<If>())
      return cycles(is_empty(branch->then_case) ? branch->else_case : branch->then_case);
    if (const auto* loop = s.as<While>())
      return min(cycles(loop->body) * kUnknownTrips, kMaxCycles);
    if (const auto* scope = s.as<Allocate>()) return cycles(scope->body);
    if (!s.as<Seq>()) {
      // The model is four operations per cycle, and 32 bytes of stores per cycle to the L2 cache.
      const auto* write = s.as<Store>();
      const bool leaves_registers = write && write->buffer->scope != "local";
      const int64_t bytes =
          leaves_registers ? write->value->dtype.lanes * write->value->dtype.bits / 8 : 0;
      return index_constant(std::max<int64_t>({operation_cycles(s) / 4, bytes / 32, 1}));
    }
    Expr total = index_constant(0);
    int64_t known = 0;
    for (const Stmt& part : s.as<Seq>()->seq) {
      const Expr more = cycles(part);
      known += as_int(more).value_or(0);
      if (!is_constant(more)) total = total + more;
    }
    return total + known;
  }

 private:
  bool is_known_outside(const Expr& extent) const {
    const auto is_used = [&](const VarRef& var) { return uses(extent, var); };
    bool is_known = !extent->is_volatile && std::ranges::none_of(inside_, is_used);
    // The estimate is evaluated outside the loop, where a variable divisor may be zero.
    for_each<Binary>(extent, [&](const Binary& op) {
      is_known &= (op.op != BinaryOp::kDiv && op.op != BinaryOp::kMod) || is_constant(op.b);
    });
    return is_known;
  }

  Expr trips(const Expr& extent) const {
    if (is_known_outside(extent)) return extent;
    const Binary* shorter = as_binary(extent, BinaryOp::kMin);
    if (!shorter) return index_constant(kUnknownTrips);
    // A split leaves the extent `min(length, limit)`, in which the limit shortens only the last
    // tile.
    for (const auto& [length, limit] :
         {std::pair(shorter->a, shorter->b), {shorter->b, shorter->a}}) {
      if (is_constant(length) && !limit->is_volatile && !is_known_outside(limit)) return length;
    }
    return min(trips(shorter->a), trips(shorter->b));
  }

  Vars inside_;
};

}  // namespace

std::optional<double> small_exponent(const Call& e) {
  constexpr double kLargest = 4;  // Each product adds half a unit in the last place.
  if (e.op != Intrinsic::kPow) return std::nullopt;
  const Expr& y = e.args[1];
  const auto* number = (y.as<Broadcast>() ? y.as<Broadcast>()->value : y).as<FloatImm>();
  const double n = number ? number->value : 0;
  const bool is_multiple_of_half = std::trunc(2 * n) == 2 * n;
  if (n != 0 && std::abs(n) <= kLargest && is_multiple_of_half) return n;
  return std::nullopt;
}

int64_t operation_cycles(const NodeRef& root, int lanes) {
  constexpr int64_t kLibraryCall = 30;
  constexpr int64_t kUnknownCall = 4000;
  constexpr int64_t kDivision = 8;
  int64_t total = 1;
  for_each<ExprNode>(root, [&](const ExprNode& node) {
    const Expr e = &node;
    if (e->dtype.is_index() || e.as<Var>() || is_constant(e)) return;
    const auto* intrinsic = e.as<Call>();
    if (as_word_load(e)) {
      // The pack's element loads are each counted when they are visited, but cost one load in all.
      total -= std::ssize(intrinsic->args) - 1;
    } else if (intrinsic && calls_out(intrinsic->op)) {
      total += kUnknownCall;
    } else if (const auto n = intrinsic ? small_exponent(*intrinsic) : std::nullopt) {
      total += *n > 0 && *n == std::trunc(*n) ? 2 : kDivision;
    } else if (intrinsic && has_vector_form(intrinsic->op, e->dtype)) {
      total += kLibraryCall;
    } else if (intrinsic && is_libm_function(intrinsic->op)) {
      total += kLibraryCall * std::max<int>(lanes, e->dtype.lanes);
    } else {
      const bool uses_divider = as_binary(e, BinaryOp::kDiv) || as_call(e, Intrinsic::kSqrt) ||
                                as_call(e, Intrinsic::kRsqrt);
      total += uses_divider ? kDivision : 1;
    }
    // A vector load that is not contiguous costs a load for each lane.
    const auto* read = e.as<Load>();
    const auto* line = read && e->dtype.is_vector() ? read->indices[0].as<Ramp>() : nullptr;
    if (read && !(line && is_int(line->stride, 1))) total += e->dtype.lanes - 1;
  });
  return total;
}

Expr iteration_cycles(const For& loop) { return Estimator(loop.var).cycles(loop.body); }

}  // namespace tenloom::ir
