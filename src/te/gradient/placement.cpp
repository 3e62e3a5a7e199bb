// Turns a scatter-add into a gather where it can. Changes of variable are applied to the axes until
// the subscripts are one-to-one in the axes that they use. The other axes are then summed in an
// ordinary stage, and a map puts each total in its place. Where the subscripts cannot be inverted,
// a sum under an equality guard is left, which the scheduler runs as a scatter.
#include "te/gradient/placement.h"

#include <algorithm>
#include <numeric>

#include "arith/image.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

constexpr int kMaxRounds = 64;
// Transposing a window adds its length to the sliding axis. Where that axis is symbolic, this is
// taken to be cheap for windows up to this length.
constexpr int64_t kShortWindow = 128;

Expr is_in_range(const Expr& position, const Expr& extent) {
  return le(0, position) & lt(position, extent);
}

Expr number(int64_t value) {
  return constant(std::in_range<int32_t>(value) ? kInt32 : kInt64, value);
}

/// `value` with zero for each factor that uses `var`, wherever `condition` fails.
Expr zero_unless(const Expr& condition, const Expr& value, const VarRef& var) {
  if (!uses(value, var)) return value;
  const Binary* factors = as_binary(value, BinaryOp::kMul);
  if (!factors || (uses(factors->a, var) && uses(factors->b, var)))
    return if_then_else(condition, value, 0);
  return zero_unless(condition, factors->a, var) * zero_unless(condition, factors->b, var);
}

class Placer {
 public:
  Placer(const std::string& name, Sum sum, Exprs subscripts, const Exprs& shape)
      : name_(name), sum_(std::move(sum)), subscripts_(std::move(subscripts)), shape_(shape) {}

  TensorRef run() {
    while (!is_empty() && (drop_unit_axis() || make_rectangular() || solve_guard())) {
    }
    if (is_empty()) return compute(name_, axes_over(shape_), {constant(sum_.value->dtype, 0)})[0];
    if (!sum_.is_rectangular()) return scattered();
    for (int round = 0; round < kMaxRounds; ++round) {
      while (drop_unit_axis() || crop()) {
      }
      simplify();
      if (const auto axes = identity_axes()) return sum_.to_stage(name_, *axes);
      if (TensorRef result = inverted()) return result;
      if (!split_divided_axis() && !transpose_window()) break;
    }
    // A subscript that reads a tensor may be valid only under the guards, so their axes stay too.
    const auto reads = [](const Expr& e) { return contains<TensorRead>(e); };
    Exprs needed = subscripts_;
    if (std::ranges::any_of(subscripts_, reads))
      needed.insert(needed.end(), sum_.guards.begin(), sum_.guards.end());
    sum_ = sum_.reduced_to(name_ + "_terms", sum_.axes_in(needed));
    return scattered();
  }

 private:
  /// The coefficient of an axis in a subscript.
  struct Stride {
    AxisRef axis;
    int64_t size;
  };

  /// Whether the sum or the result has no points. That is handled first, since the prover could
  /// prove anything from an empty range.
  bool is_empty() const {
    const auto has_none = [](const AxisRef& axis) { return as_int(axis->extent).value_or(1) <= 0; };
    return std::ranges::any_of(sum_.axes, has_none) ||
           std::ranges::any_of(axes_over(shape_), has_none);
  }

  IndexFacts indices_in(const Axes& axes) const {
    IndexFacts known({});
    for (const Expr& extent : shape_) known.assume(lt(0, extent));
    known.enter(axes);
    return known;
  }

  AxisRef new_axis(const AxisRef& model, const std::string& suffix, const Expr& extent) const {
    IndexFacts known({});
    for (const Expr& size : shape_) known.assume(le(0, size));
    return with(*spatial_axis(model->var->name + suffix, known.simplify(max(extent, 0))),
                [&](Axis& axis) { axis.role = model->role; });
  }

  void change(const AxisRef& axis, const Expr& position, const Axes& added = {}) {
    for (Expr& subscript : subscripts_)
      subscript = substitute(subscript, {{axis->var, cast(axis->var->dtype, position)}});
    sum_.change(axis, position, added);
  }

  /// As `change`, for a position that may be outside the axis. Where it can, it pads a factor with
  /// zeros in place of adding a guard, so that a contraction keeps its form.
  void change_within(const AxisRef& axis, const Expr& position, const Axes& added) {
    const Expr inside = is_in_range(axis->var, axis->extent);
    if (uses(sum_.value, axis->var) && !uses(all_in_order(sum_.guards), axis->var)) {
      sum_.value = zero_unless(inside, sum_.value, axis->var);
    } else {
      sum_.guards.insert(sum_.guards.begin(), inside);
    }
    change(axis, position, added);
  }

  void simplify() {
    IndexFacts known = indices_in(sum_.axes);
    const auto with_simple_indices = [&](const Expr& e) {
      return rewrite<ExprNode>(e, [&](const ExprNode& part) -> Expr {
        if (part.dtype == kBool) return known.simplify(&part);
        if (!TensorRead::includes(part)) return nullptr;
        return with(static_cast<const TensorRead&>(part), [&](TensorRead& access) {
          for (Expr& index : access.indices) index = known.simplify(index);
        });
      });
    };
    sum_.value = with_simple_indices(sum_.value);
    for (const Expr& guard : std::exchange(sum_.guards, {}))
      sum_.add_guard(with_simple_indices(guard));
  }

  bool drop_unit_axis() {
    const auto unit = std::ranges::find_if(sum_.axes, [](auto& a) { return is_int(a->extent, 1); });
    if (unit == sum_.axes.end()) return false;
    change(AxisRef(*unit), number(0));
    return true;
  }

  /// The nonzero coefficients of the axes in `e`. Empty unless `e` is linear with constant ones.
  std::vector<Stride> strides_of(const Expr& e) const {
    IndexFacts known = indices_in(sum_.axes);
    const Expr index = known.of(e);
    std::vector<Stride> strides;
    for (const AxisRef& axis : index ? sum_.axes_in({e}) : Axes{}) {
      const auto line = arith::Polynomial::of(index).linear_in(known.twin(axis));
      const auto size = line ? line->slope.as_constant() : std::nullopt;
      if (!size) return {};
      if (*size != 0) strides.push_back({axis, *size});
    }
    return strides;
  }

  /// Gives an axis whose extent depends on another axis its greatest extent, and a guard.
  bool make_rectangular() {
    for (AxisRef& axis : sum_.axes) {
      const std::vector<Stride> strides = strides_of(axis->extent);
      if (strides.size() != 1) continue;
      const auto& [other, size] = strides[0];
      const Expr widest = cast(other->var->dtype, size > 0 ? other->extent - 1 : number(0));
      sum_.guards.insert(sum_.guards.begin(), lt(axis->var, axis->extent));
      axis = with(
          *axis, [&](Axis& a) { a.extent = max(substitute(a.extent, {{other->var, widest}}), 0); });
      return true;
    }
    return false;
  }

  /// Eliminates an axis that a guard `axis == value` fixes, since there is nothing to sum along it.
  bool solve_guard() {
    if (!sum_.is_rectangular()) return false;
    for (size_t i = 0; i < sum_.guards.size(); ++i) {
      const Ref<const Binary> equation = as_binary(sum_.guards[i], BinaryOp::kEq);
      if (!equation || !equation->a->dtype.is_signed()) continue;
      Exprs others = subscripts_;
      others.insert(others.end(), sum_.guards.begin(),
                    sum_.guards.begin() + static_cast<ptrdiff_t>(i));
      for (const auto& [side, value] :
           {std::pair(equation->a, equation->b), {equation->b, equation->a}}) {
        for (const AxisRef& axis : sum_.axes_in({side})) {
          if (!same(side, cast(side->dtype, axis->var)) || uses(value, axis->var) ||
              has(sum_.axes_in(others), axis))
            continue;
          sum_.guards[i] = is_in_range(value, axis->extent);
          change(axis, value);
          return true;
        }
      }
    }
    return false;
  }

  /// Crops an axis that runs past the ends of its dimension, as one over padding does.
  bool crop() {
    for (size_t d = 0; d < shape_.size(); ++d) {
      const std::vector<Stride> strides = strides_of(subscripts_[d]);
      if (strides.size() != 1 || strides[0].size != 1) continue;
      const AxisRef& axis = strides[0].axis;
      IndexFacts known = indices_in({});
      const Expr first = known.simplify(axis->var - subscripts_[d]);
      if (known.prove(eq(first, 0) & eq(axis->extent, shape_[d])) ||
          !known.prove(le(0, first) & le(first + shape_[d], axis->extent)))
        continue;
      const AxisRef inner = spatial_axis(axis->var->name, shape_[d]);
      change(axis, inner->var + first, {inner});
      return true;
    }
    return false;
  }

  /// The axis that is itself the subscript of dimension `d` and has its extent, or null.
  AxisRef identity_axis(size_t d) const {
    IndexFacts known = indices_in(sum_.axes);
    for (const AxisRef& axis : sum_.axes_in({subscripts_[d]})) {
      if (known.prove(eq(subscripts_[d], axis->var) & eq(axis->extent, shape_[d]))) return axis;
    }
    return nullptr;
  }

  /// A distinct identity axis for each dimension, with null for a dimension of extent one. Empty
  /// unless all dimensions have that.
  std::optional<Axes> identity_axes() const {
    Axes axes;
    for (size_t d = 0; d < shape_.size(); ++d) {
      const AxisRef axis = identity_axis(d);
      if (axis && (has(axes, axis) || !same(axis->extent, shape_[d]))) return std::nullopt;
      if (!axis && !indices_in(sum_.axes).prove(eq(shape_[d], 1) & eq(subscripts_[d], 0)))
        return std::nullopt;
      axes.push_back(axis);
    }
    return axes;
  }

  /// The axes that the subscripts use, in order of use. The phases of strided windows come first,
  /// so that a row of one phase is contiguous.
  Axes kept_axes() const {
    Axes kept;
    for (const Expr& subscript : subscripts_) {
      for (const AxisRef& axis : sum_.axes_in({subscript})) {
        if (!has(kept, axis)) kept.push_back(axis);
      }
    }
    std::ranges::stable_partition(kept, [this](const AxisRef& axis) { return has(phases_, axis); });
    return kept;
  }

  /// The result as a gather, by inverting the subscripts. Null unless each element determines the
  /// one point of the kept axes that maps to it.
  TensorRef inverted() const {
    const Axes kept = kept_axes();
    Sum result{axes_over(shape_), {}, nullptr};
    IndexFacts known = indices_in(result.axes);
    const Exprs indices =
        transformed(subscripts_, [&](const Expr& e) { return known.as_written(e); });
    const Loops loops = transformed(
        kept, [&](const AxisRef& axis) { return Loop{known.twin(axis), known.of(axis->extent)}; });
    if (has(indices, Expr()) || has(extents_of(loops), Expr())) return nullptr;
    const arith::Image image = arith::image_of(indices, loops, {}, known.facts());
    if (!image.is_exact || image.iterations.size() < loops.size()) return nullptr;

    const Exprs point =
        transformed(result.axes, [&](auto& axis) -> Expr { return known.twin(axis); });
    Substitution solved;
    for (size_t i = 0; i < kept.size(); ++i) {
      const VarRef& var = kept[i]->var;
      solved[var] = cast(var->dtype, known.to_user(image.iteration(loops[i].var, point)));
    }
    const Sum totals = sum_.reduced_to(name_ + "_terms", kept);
    result.add_guard(known.to_user(image.contains(point)));
    for (const Expr& guard : totals.guards) result.add_guard(substitute(guard, solved));
    result.value = substitute(totals.value, solved);
    return result.to_stage(name_, result.axes);
  }

  /// Splits an axis that a subscript divides into two, for the quotient and the remainder.
  bool split_divided_axis() {
    std::vector<Ref<const Binary>> divisions;
    for (const Expr& subscript : subscripts_) {
      if (contains<TensorRead>(subscript)) continue;
      for_each<Binary>(subscript, [&](const Binary& e) {
        if (e.op == BinaryOp::kFloorDiv || e.op == BinaryOp::kFloorMod) divisions.emplace_back(&e);
      });
    }
    for (const auto& division : divisions) {
      const std::vector<Stride> strides = strides_of(division->a);
      if (strides.size() != 1 || strides[0].size != 1 || !sum_.axes_in({division->b}).empty())
        continue;
      const AxisRef& axis = strides[0].axis;
      IndexFacts known = indices_in(sum_.axes);
      const Expr offset = known.simplify((division->a - axis->var) % division->b);
      if (!known.prove(lt(0, division->b)) || known.prove(lt(2 * axis->extent, division->b)))
        continue;
      const AxisRef high = new_axis(axis, "_high", ceil_div(axis->extent + offset, division->b));
      const AxisRef low = new_axis(axis, "_low", division->b);
      const Expr whole = known.simplify((division->a - axis->var) / division->b) + high->var;
      for (Expr& subscript : subscripts_) {
        subscript = rewrite<Binary>(subscript, [&](const Binary& e) -> Expr {
          if (!same(e.a, division->a) || !same(e.b, division->b)) return nullptr;
          if (e.op == BinaryOp::kFloorDiv) return cast(e.dtype, whole);
          return e.op == BinaryOp::kFloorMod ? cast(e.dtype, low->var) : nullptr;
        });
      }
      change_within(axis, high->var * division->b + low->var - offset, {high, low});
      return true;
    }
    return false;
  }

  /// Orders the axes of one subscript: the longer one slides, and the shorter is the window. At
  /// equal extents the spatial one slides.
  static auto length_of(const AxisRef& axis) {
    return std::pair(as_int(axis->extent).value_or(INT64_MAX), axis->role == AxisKind::kSpatial);
  }

  bool transpose_window() {
    for (size_t d = 0; d < shape_.size(); ++d) {
      std::vector<Stride> strides = strides_of(subscripts_[d]);
      const auto is_in_several_subscripts = [this](const Stride& s) {
        const auto has_axis = [&](const Expr& e) { return uses(e, s.axis->var); };
        return std::ranges::count_if(subscripts_, has_axis) > 1;
      };
      std::erase_if(strides, is_in_several_subscripts);
      std::ranges::stable_sort(strides, std::greater(),
                               [](const Stride& s) { return length_of(s.axis); });
      for (size_t i = 0; i < strides.size(); ++i) {
        for (size_t j = i + 1; j < strides.size(); ++j) {
          if (transpose_window(strides[i], strides[j])) return true;
        }
      }
    }
    return false;
  }

  /// The polyphase decomposition of a strided window. With `tap = a * t + phase`, the subscript `a
  /// * i + b * tap` is `a * (i + b * t) + b * phase`, and the part in brackets becomes an axis. So
  /// each phase is a window of stride one.
  bool transpose_window(const Stride& slider, const Stride& window) {
    const int64_t unit = std::gcd(slider.size, window.size) * (slider.size < 0 ? -1 : 1);
    const Expr a = number(slider.size / unit);
    const int64_t b = window.size / unit;
    const AxisRef& tap = window.axis;
    const bool is_short =
        is_constant(slider.axis->extent) || as_int(tap->extent).value_or(INT64_MAX) <= kShortWindow;
    if (!is_short ||
        indices_in(sum_.axes).prove(le(tap->extent, a) | le(slider.axis->extent, std::abs(b))))
      return false;
    const AxisRef phase_tap = new_axis(tap, "", ceil_div(tap->extent, a));
    const AxisRef phase = phases_.emplace_back(new_axis(tap, "_phase", a));
    const Expr reach = (phase_tap->extent - 1) * std::abs(b);
    const AxisRef position = new_axis(slider.axis, "", slider.axis->extent + reach);
    // The taps are flipped where that makes them read forward through memory.
    const Expr tap_number = b > 0 ? phase_tap->extent - 1 - phase_tap->var : phase_tap->var;
    change_within(tap, a * tap_number + phase->var, {phase_tap, phase});
    change_within(slider.axis, position->var - tap_number * b - (b > 0 ? number(0) : reach),
                  {position});
    IndexFacts known = indices_in(sum_.axes);
    for (Expr& subscript : subscripts_) subscript = known.simplify(subscript);
    return true;
  }

  /// The general case: each element sums the terms under the guard that their subscripts equal it.
  TensorRef scattered() {
    Axes axes = axes_over(shape_);
    for (size_t d = 0; d < shape_.size(); ++d) {
      const AxisRef axis = identity_axis(d);
      if (axis && !has(axes, axis) && same(axis->extent, shape_[d])) {
        axes[d] = axis;
      } else {
        sum_.guards.push_back(eq(axes[d]->var, subscripts_[d]));
        sum_.axes.push_back(axes[d]);
      }
    }
    return sum_.to_stage(name_, axes);
  }

  const std::string& name_;
  Sum sum_;
  Exprs subscripts_;
  const Exprs& shape_;
  Axes phases_;
};

}  // namespace

TensorRef placed(const std::string& name, Sum sum, Exprs subscripts, const Exprs& shape) {
  return Placer(name, std::move(sum), std::move(subscripts), shape).run();
}

}  // namespace tenloom::te::graph
