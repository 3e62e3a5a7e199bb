#include "graph/factors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "arith/simplify.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

bool is_add_or_sub(BinaryOp op) { return op == BinaryOp::kAdd || op == BinaryOp::kSub; }

/// The bits of precision of a float type. Any type wider than 16 bits counts as float32.
int significand_bits(DType dtype) {
  if (dtype == kBFloat16) return 8;
  return dtype == kFloat16 ? 11 : 24;
}

/// Matches `if_then_else(condition, value, 0)`, which is how padding appears.
const Call* as_padded(const Expr& e) {
  const Call* choice = as_call(e, Intrinsic::kIfThenElse);
  return choice && same(choice->args[2], constant(e->dtype, 0)) ? choice : nullptr;
}

/// For how many consecutive iterations of the loop `e` keeps its value: 32 for `scale[k // 32]`.
int64_t repeat_count(const Expr& e, const Loop& loop) {
  int64_t steps = 0;
  const Expr rest = rewrite<Binary>(e, [&](const Binary& op) -> Expr {
    if (op.op != BinaryOp::kFloorDiv || !as_int(op.b) || op.dtype != kIndex ||
        arith::Polynomial::of(op.a).sole_atom() != loop.var)
      return nullptr;
    steps = std::gcd(steps, as_int(op.b).value_or(1));
    return make_var("quotient");
  });
  return uses(rest, loop.var) ? 1 : std::max<int64_t>(steps, 1);
}

/// An estimate of how many different values `e` takes in one sum. It is 1 if `e` loads nothing.
double value_count(const Expr& e, const Nest& stage) {
  double count = 1;
  for (const Loop& loop : loops_used(stage.reduction_loops(), contains<Load>(e) ? e : nullptr))
    count *= std::max(volume({loop.extent}) / static_cast<double>(repeat_count(e, loop)), 1.0);
  return count;
}

/// Whether the factor can move out of a padding condition that makes another factor zero. It must
/// be safe to load, and zero times it must be zero, as for an integer or a finite constant. A
/// loaded scale may also move if it is the same for a whole window: where it is not finite, neither
/// is the sum.
bool needs_no_mask(const Expr& factor, const Expr& condition, const Nest& stage) {
  if (!is_safe_anywhere(factor, stage)) return false;
  const Expr& source = factor.as<Cast>() ? factor.as<Cast>()->value : factor;
  if (!source->dtype.is_float()) return factor->dtype != kFloat16;
  if (const auto* number = source.as<FloatImm>()) return std::isfinite(number->value);
  const auto is_shared = [&](const Loop& l) {
    return uses(factor, l.var) && uses(condition, l.var);
  };
  const Loops depth = stage.reduction_loops();
  return source.as<Load>() && !condition->is_volatile && uses_any(condition, depth) &&
         !uses_any(factor, depth) && std::ranges::none_of(stage.loops, is_shared);
}

/// The factors of the product `e`, in order of how often they change along the sum, the most often
/// first. A padding condition stays on the first, and on any other that needs it.
Exprs factors_of(const Expr& e, const Nest& stage) {
  Exprs factors{e};
  if (const Binary* times = as_binary(e, BinaryOp::kMul)) {
    factors = joined({factors_of(times->a, stage), factors_of(times->b, stage)});
    std::ranges::stable_sort(factors, std::greater(),
                             [&](const Expr& factor) { return value_count(factor, stage); });
  } else if (const Call* padded = as_padded(e)) {
    Exprs inner = factors_of(padded->args[1], stage);
    const Expr& condition = padded->args[0];
    for (Expr& factor : inner) {
      if (&factor == inner.data() || !needs_no_mask(factor, condition, stage))
        factor = if_then_else(condition, factor, 0);
    }
    return inner;
  }
  return factors;
}

/// Finds the integer in a factor, through conversions that change no value.
class IntegerReader {
 public:
  explicit IntegerReader(const Nest& stage) : stage_(stage), facts_(stage.facts()) {}

  std::optional<Quantized> read(const Expr& e) const {
    if (const auto* conversion = e.as<Cast>()) {
      const auto inner = read(conversion->value);
      if (inner && is_exact(*inner, e->dtype)) return inner;
    } else if (const Call* padded = as_padded(e)) {
      const auto inner = read(padded->args[1]);
      if (inner && is_safe_anywhere(inner->zero, stage_))
        return Quantized{if_then_else(padded->args[0], inner->stored, inner->zero), inner->zero};
    } else if (const auto* op = e.as<Binary>(); op && is_add_or_sub(op->op)) {
      if (const auto shifted = read_shifted(*op)) return shifted;
    } else if (const auto* number = e.as<FloatImm>()) {
      if (number->value == std::trunc(number->value) && std::abs(number->value) <= INT16_MAX)
        return plain(constant(kInt32, static_cast<int64_t>(number->value)));
    }
    const bool is_integer = e->dtype.is_integer() || e->dtype.is_bool();
    return is_integer && facts_.bounds(e).fits(kInt32) ? std::optional(plain(e)) : std::nullopt;
  }

  arith::Interval bounds(const Expr& e) const { return facts_.bounds(e); }

 private:
  static Quantized plain(const Expr& e) { return {cast(kInt32, e), constant(kInt32, 0)}; }

  /// For a sum or a difference: the operand that changes less often becomes part of the zero point.
  std::optional<Quantized> read_shifted(const Binary& e) const {
    const bool adds = e.op == BinaryOp::kAdd;
    const bool swaps = adds && value_count(e.a, stage_) < value_count(e.b, stage_);
    const auto main = read(swaps ? e.b : e.a);
    const auto shift = read(swaps ? e.a : e.b);
    if (!main || !shift || value_count(shift->stored, stage_) >= value_count(main->stored, stage_))
      return std::nullopt;
    const Quantized sum{main->stored,
                        adds ? main->zero - shift->value() : main->zero + shift->value()};
    return is_exact(sum, e.dtype) ? std::optional(sum) : std::nullopt;
  }

  /// Whether `dtype` represents every value of `q` exactly.
  bool is_exact(const Quantized& q, DType dtype) const {
    const arith::Interval range = bounds(q.stored) - bounds(q.zero);
    if (!dtype.is_float()) return !dtype.is_bool() && range.fits(dtype) && range.fits(kInt32);
    const int digits = significand_bits(dtype);
    return -(int64_t{1} << digits) <= range.lo && range.hi <= int64_t{1} << digits;
  }

  const Nest& stage_;
  arith::Facts facts_;
};

Expr as_bfloat16(const Expr& e) {
  if (const Call* padded = as_padded(e)) {
    const Expr inner = as_bfloat16(padded->args[1]);
    return inner ? if_then_else(padded->args[0], inner, 0) : nullptr;
  }
  const auto* conversion = e.as<Cast>();
  return conversion && conversion->value->dtype == kBFloat16 ? conversion->value : nullptr;
}

/// The integer `e` as an index, if it reads no memory and never wraps. Otherwise null.
Expr as_index(const Expr& e, arith::Facts& facts) {
  if (e->dtype == kIndex) return e->is_volatile ? nullptr : e;
  if (!e->dtype.is_integer()) return nullptr;
  Expr index;
  if (const auto value = as_int(e); value && e->dtype != kUInt64) {
    index = index_constant(*value);
  } else if (const auto* conversion = e.as<Cast>()) {
    index = as_index(conversion->value, facts);
  } else if (const auto* op = e.as<Binary>()) {
    const Expr a = as_index(op->a, facts);
    const Expr b = a ? as_index(op->b, facts) : nullptr;
    const bool is_small = b && as_int(b).value_or(0) > 0 && as_int(b) < INT16_MAX;
    const bool shifts = op->op >= BinaryOp::kShiftLeft;
    if (b && (is_add_or_sub(op->op) || (is_small && (!shifts || as_int(b) < e->dtype.bits)) ||
              (op->op == BinaryOp::kMul && is_constant(a))))
      index = arith::simplify(binary(op->op, a, b), facts);
  }
  return index && facts.bounds(index).fits(e->dtype) ? index : nullptr;
}

/// Splits a side of the form `s * q + m` into the side `q`, the scale `s` and the offset `m`, if
/// both `q` and the other side are quantized.
Factors with_offset_apart(const Factors& whole, const Nest& stage) {
  for (size_t side = 0; side < 2; ++side) {
    const auto* op = whole.sides.at(side).as<Binary>();
    if (!op || !is_add_or_sub(op->op) || !op->dtype.is_float() || whole.quantized(side, stage) ||
        !whole.quantized(1 - side, stage))
      continue;
    const bool swaps =
        op->op == BinaryOp::kAdd && value_count(op->a, stage) < value_count(op->b, stage);
    const Exprs inner = factors_of(swaps ? op->b : op->a, stage);
    const Expr& addend = swaps ? op->a : op->b;
    const Expr added = op->op == BinaryOp::kAdd ? addend : addend * -1;
    Factors parted{whole.sides, joined({{inner.begin() + 1, inner.end()}, whole.scales}),
                   joined({{added}, whole.scales}), 1 - side};
    parted.sides.at(side) = inner[0];
    if (parted.quantized(side, stage) && value_count(added, stage) < value_count(inner[0], stage))
      return parted;
  }
  return whole;
}

}  // namespace

std::optional<Factors> Factors::of(const Nest& stage) {
  const auto* step = stage.body.as<Combine>();
  if (!step || simple_operator(*step->reducer) != BinaryOp::kAdd || !stage.init.as<Store>() ||
      !stage.guards.empty() || !stage.is_rectangular() || stage.body->has_effects ||
      has(buffers_read(stage.body), step->buffers[0]) ||
      !same(stage.init.as<Store>()->indices, step->indices) || has_runtime_check(stage.body) ||
      contains<Let>(stage.body))
    return std::nullopt;
  const Expr& value = step->values[0];
  bool has_narrow_reads = false;
  for_each<Binary>(value, [&](const Binary& e) {
    has_narrow_reads |= e.op == BinaryOp::kAnd && e.dtype.is_integer();
  });
  for_each<Load>(value, [&](const Load& read) { has_narrow_reads |= read.dtype.bits <= 16; });
  if (!has_narrow_reads || (value->dtype != kInt32 && value->dtype != kFloat32))
    return std::nullopt;
  arith::Facts facts = stage.facts();
  const Exprs factors = factors_of(arith::simplify(with_exact_indices(value, facts), facts), stage);
  if (factors.size() < 2 || !contains<Load>(factors[0]) || !contains<Load>(factors[1]))
    return std::nullopt;
  return with_offset_apart({{factors[0], factors[1]}, {factors.begin() + 2, factors.end()}}, stage);
}

std::optional<Quantized> Factors::quantized(size_t side, const Nest& stage) const {
  const IntegerReader reader(stage);
  const auto found = reader.read(sides.at(side));
  if (!found) return std::nullopt;
  const arith::Interval range = reader.bounds(found->stored);
  return range.fits(kInt16) || range.fits(kUInt16) ? found : std::nullopt;
}

Expr Factors::integer(size_t side, const Nest& stage) const {
  const Quantized q = quantized(side, stage).value();
  const Call* padded = as_call(q.stored, Intrinsic::kIfThenElse);
  if (!padded || !same(padded->args[2], q.zero)) return q.value();
  return if_then_else(padded->args[0], padded->args[1] - q.zero, 0);
}

Expr Factors::bfloat16(size_t side) const { return as_bfloat16(sides.at(side)); }

Loops Factors::own_loops(size_t side, const Nest& stage) const {
  Loops loops = nontrivial(stage.spatial_loops());
  std::erase_if(loops, [&](const Loop& loop) {
    // If the other side uses only a quotient of the loop, as in a grouped convolution, the
    // remainder is still this side's own.
    const Expr& other = sides.at(1 - side);
    return !uses(sides.at(side), loop.var) ||
           (uses(other, loop.var) && divisor_of(loop, other) == 1);
  });
  return loops;
}

bool Factors::is_contraction(const Nest& stage) const {
  return !own_loops(0, stage).empty() && !own_loops(1, stage).empty();
}

std::optional<Loop> Factors::loop_to_group(const Nest& stage, int count) const {
  // A loop's worth is the share of its groups that real terms fill, which must be at least this.
  constexpr double kLeastFilled = 0.6;
  // The factor on that worth for each side whose words are not contiguous in memory.
  constexpr double kGathered = 0.9;
  // The least extent of the loop, unless the stage is a contraction.
  constexpr int64_t kShortestDot = 8;
  const bool is_reused = !own_loops(0, stage).empty() || !own_loops(1, stage).empty();
  std::optional<Loop> best;
  double most = 0;
  for (const Loop& loop : nontrivial(stage.reduction_loops())) {
    const int64_t extent = estimate(loop.extent);
    double worth =
        static_cast<double>(extent) / static_cast<double>(ceil_div(extent, count) * count);
    if (worth < kLeastFilled) continue;
    for (const Expr& side : sides) {
      const bool is_window = slides_along(side, Loops{loop}, stage);
      const bool is_dense = std::ranges::any_of(reads_in(side, stage), [&](const Access& read) {
        return read.is_nearly_dense_along(loop.var) && !read.has_stride(loop.var, 0);
      });
      const bool pays = is_contraction(stage) ||
                        (!is_window && extent >= kShortestDot && (is_reused || is_dense));
      if (!pays || !uses(side, loop.var)) {
        worth = 0;
      } else if (!is_dense || is_window) {
        worth *= kGathered;
      }
    }
    if (worth > 0 && worth >= most) {
      best = loop;
      most = worth;
    }
  }
  return best;
}

Expr Factors::scaled(Expr value) const {
  Expr scale;
  for (const Expr& factor : scales) scale = scale ? scale * factor : factor;
  return scale ? scale * value : value;
}

Factors Factors::with_coefficients(FunctionRef<Expr(const Expr&)> change) const {
  return {sides, transformed(scales, change), transformed(offset, change), offset_side};
}

Expr with_exact_indices(const Expr& e, arith::Facts& facts) {
  return rewrite<Binary>(e, [&](const Binary& op) -> Expr {
    if (!op.a->dtype.is_integer() || op.a->dtype == kIndex || op.is_volatile) return nullptr;
    if (!is_comparison(op.op)) {
      const Expr index = as_index(&op, facts);
      return index ? cast(op.dtype, index) : nullptr;
    }
    const Expr a = as_index(op.a, facts);
    const Expr b = as_index(op.b, facts);
    return a && b ? binary(op.op, a, b) : nullptr;
  });
}

}  // namespace tenloom::graph
