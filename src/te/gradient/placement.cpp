// The axes are changed until the subscripts tell their points apart. What they do not use is then
// summed in an ordinary stage, and a map puts each total in its place. Where the subscripts cannot
// be inverted, a sum over the terms that name an element is left, which the scheduler runs as a
// scatter.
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
// A window adds its length to the positions, which costs nothing much up to this one.
constexpr int64_t kShortWindow = 128;

Expr is_below(const Expr& position, const Expr& extent) {
  return le(0, position) & lt(position, extent);
}

Expr number(int64_t value) {
  return constant(std::in_range<int32_t>(value) ? kInt32 : kInt64, value);
}

/// `value` with zero for each factor that uses `var`, wherever `condition` fails.
Expr zero_unless(const Expr& condition, const Expr& value, const VarRef& var) {
  if (!uses(value, var)) return value;
  const Binary* both = as_binary(value, BinaryOp::kMul);
  if (!both || (uses(both->a, var) && uses(both->b, var))) return if_then_else(condition, value, 0);
  return zero_unless(condition, both->a, var) * zero_unless(condition, both->b, var);
}

class Placer {
 public:
  Placer(const std::string& name, Sum sum, Exprs subscripts, const Exprs& shape)
      : name_(name), sum_(std::move(sum)), subscripts_(std::move(subscripts)), shape_(shape) {}

  TensorRef run() {
    while (!is_empty() && (drop_unit() || square_off() || solve_guard())) {
    }
    if (is_empty()) return compute(name_, axes_over(shape_), {constant(sum_.value->dtype, 0)})[0];
    if (!sum_.is_rectangular()) return scattered();
    for (int round = 0; round < kMaxRounds; ++round) {
      while (drop_unit() || crop()) {
      }
      tidy();
      if (const auto axes = bare_axes()) return sum_.to_stage(name_, *axes);
      if (TensorRef result = inverted()) return result;
      if (!unfuse() && !unslide()) break;
    }
    // A subscript may be valid only under the guards.
    const auto reads = [](const Expr& e) { return contains<TensorRead>(e); };
    Exprs needed = subscripts_;
    if (std::ranges::any_of(subscripts_, reads))
      needed.insert(needed.end(), sum_.guards.begin(), sum_.guards.end());
    sum_ = sum_.reduced_to(name_ + "_terms", sum_.axes_in(needed));
    return scattered();
  }

 private:
  /// A subscript's step along an axis.
  struct Step {
    AxisRef axis;
    int64_t size;
  };

  /// Anything could be proved of a sum with no points.
  bool is_empty() const {
    const auto has_none = [](const AxisRef& axis) { return as_int(axis->extent).value_or(1) <= 0; };
    return std::ranges::any_of(sum_.axes, has_none) ||
           std::ranges::any_of(axes_over(shape_), has_none);
  }

  Indices indices_in(const Axes& axes) const {
    Indices known({});
    for (const Expr& extent : shape_) known.assume(lt(0, extent));
    known.enter(axes);
    return known;
  }

  AxisRef new_axis(const AxisRef& model, const std::string& suffix, const Expr& extent) const {
    Indices known({});
    for (const Expr& size : shape_) known.assume(le(0, size));
    return with(*spatial_axis(model->var->name + suffix, known.tidy(max(extent, 0))),
                [&](Axis& axis) { axis.role = model->role; });
  }

  void change(const AxisRef& axis, const Expr& position, const Axes& added = {}) {
    for (Expr& subscript : subscripts_)
      subscript = substitute(subscript, {{axis->var, cast(axis->var->dtype, position)}});
    sum_.change(axis, position, added);
  }

  /// For a position that may be outside the axis. Padding a factor keeps a contraction plain.
  void change_within(const AxisRef& axis, const Expr& position, const Axes& added) {
    const Expr inside = is_below(axis->var, axis->extent);
    if (uses(sum_.value, axis->var) && !uses(in_turn(sum_.guards), axis->var)) {
      sum_.value = zero_unless(inside, sum_.value, axis->var);
    } else {
      sum_.guards.insert(sum_.guards.begin(), inside);
    }
    change(axis, position, added);
  }

  void tidy() {
    Indices known = indices_in(sum_.axes);
    const auto tidied = [&](const Expr& e) {
      return rewrite<ExprNode>(e, [&](const ExprNode& part) -> Expr {
        if (part.dtype == kBool) return known.tidy(&part);
        if (!TensorRead::includes(part)) return nullptr;
        return with(static_cast<const TensorRead&>(part), [&](TensorRead& access) {
          for (Expr& index : access.indices) index = known.tidy(index);
        });
      });
    };
    sum_.value = tidied(sum_.value);
    for (const Expr& guard : std::exchange(sum_.guards, {})) sum_.add_guard(tidied(guard));
  }

  bool drop_unit() {
    const auto unit = std::ranges::find_if(sum_.axes, [](auto& a) { return is_int(a->extent, 1); });
    if (unit == sum_.axes.end()) return false;
    change(AxisRef(*unit), number(0));
    return true;
  }

  /// The constant steps of `e`, if it is linear in the axes.
  std::vector<Step> steps_of(const Expr& e) const {
    Indices known = indices_in(sum_.axes);
    const Expr index = known.of(e);
    std::vector<Step> steps;
    for (const AxisRef& axis : index ? sum_.axes_in({e}) : Axes{}) {
      const auto line = arith::Polynomial::of(index).linear_in(known.twin(axis));
      const auto size = line ? line->slope.as_constant() : std::nullopt;
      if (!size) return {};
      if (*size != 0) steps.push_back({axis, *size});
    }
    return steps;
  }

  /// A triangle becomes a rectangle with a guard.
  bool square_off() {
    for (AxisRef& axis : sum_.axes) {
      const std::vector<Step> steps = steps_of(axis->extent);
      if (steps.size() != 1) continue;
      const auto& [other, size] = steps[0];
      const Expr widest = cast(other->var->dtype, size > 0 ? other->extent - 1 : number(0));
      sum_.guards.insert(sum_.guards.begin(), lt(axis->var, axis->extent));
      axis = with(
          *axis, [&](Axis& a) { a.extent = max(substitute(a.extent, {{other->var, widest}}), 0); });
      return true;
    }
    return false;
  }

  /// A guard that fixes an axis leaves nothing to sum along it.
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
          sum_.guards[i] = is_below(value, axis->extent);
          change(axis, value);
          return true;
        }
      }
    }
    return false;
  }

  /// An axis that runs past both ends of its dimension, as over padding, is cut down to it.
  bool crop() {
    for (size_t d = 0; d < shape_.size(); ++d) {
      const std::vector<Step> steps = steps_of(subscripts_[d]);
      if (steps.size() != 1 || steps[0].size != 1) continue;
      const AxisRef& axis = steps[0].axis;
      Indices known = indices_in({});
      const Expr first = known.tidy(axis->var - subscripts_[d]);
      if (known.prove(eq(first, 0) & eq(axis->extent, shape_[d])) ||
          !known.prove(le(0, first) & le(first + shape_[d], axis->extent)))
        continue;
      const AxisRef inner = spatial_axis(axis->var->name, shape_[d]);
      change(axis, inner->var + first, {inner});
      return true;
    }
    return false;
  }

  /// The axis that is the whole of a dimension, or null.
  AxisRef bare_axis(size_t d) const {
    Indices known = indices_in(sum_.axes);
    for (const AxisRef& axis : sum_.axes_in({subscripts_[d]})) {
      if (known.prove(eq(subscripts_[d], axis->var) & eq(axis->extent, shape_[d]))) return axis;
    }
    return nullptr;
  }

  /// A different one for each dimension, or null for one of extent one.
  std::optional<Axes> bare_axes() const {
    Axes axes;
    for (size_t d = 0; d < shape_.size(); ++d) {
      const AxisRef axis = bare_axis(d);
      if (axis ? has(axes, axis) || !same(axis->extent, shape_[d])
               : !indices_in(sum_.axes).prove(eq(shape_[d], 1) & eq(subscripts_[d], 0)))
        return std::nullopt;
      axes.push_back(axis);
    }
    return axes;
  }

  /// Those that the subscripts use, in their order there. Phases come first, so that a row of
  /// one phase is dense.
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

  /// Null unless each element tells which point of the kept axes names it.
  TensorRef inverted() const {
    const Axes kept = kept_axes();
    Sum result{axes_over(shape_), {}, nullptr};
    Indices known = indices_in(result.axes);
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

  /// An axis that a subscript divides becomes two, for the quotient and the remainder.
  bool unfuse() {
    std::vector<Ref<const Binary>> divisions;
    for (const Expr& subscript : subscripts_) {
      for_each<Binary>(contains<TensorRead>(subscript) ? nullptr : subscript, [&](const Binary& e) {
        if (e.op == BinaryOp::kFloorDiv || e.op == BinaryOp::kFloorMod) divisions.emplace_back(&e);
      });
    }
    for (const auto& division : divisions) {
      const std::vector<Step> steps = steps_of(division->a);
      if (steps.size() != 1 || steps[0].size != 1 || !sum_.axes_in({division->b}).empty()) continue;
      const AxisRef& axis = steps[0].axis;
      Indices known = indices_in(sum_.axes);
      const Expr offset = known.tidy((division->a - axis->var) % division->b);
      if (!known.prove(lt(0, division->b)) || known.prove(lt(2 * axis->extent, division->b)))
        continue;
      const AxisRef high = new_axis(axis, "_high", ceil_div(axis->extent + offset, division->b));
      const AxisRef low = new_axis(axis, "_low", division->b);
      const Expr whole = known.tidy((division->a - axis->var) / division->b) + high->var;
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

  /// Of two axes in one subscript, the greater slides and the other is the window.
  static auto length_of(const AxisRef& axis) {
    return std::pair(as_int(axis->extent).value_or(INT64_MAX), axis->role == AxisKind::kSpatial);
  }

  bool unslide() {
    for (size_t d = 0; d < shape_.size(); ++d) {
      std::vector<Step> steps = steps_of(subscripts_[d]);
      std::erase_if(steps, [this](const Step& s) {
        return std::ranges::count_if(subscripts_, [&](auto& e) { return uses(e, s.axis->var); }) >
               1;
      });
      std::ranges::stable_sort(steps, std::greater(),
                               [](const Step& s) { return length_of(s.axis); });
      for (size_t i = 0; i < steps.size(); ++i) {
        for (size_t j = i + 1; j < steps.size(); ++j) {
          if (unslide(steps[i], steps[j])) return true;
        }
      }
    }
    return false;
  }

  /// With `tap = a * turn + phase`, `a * i + b * tap` is `a * (i + b * turn) + b * phase`, and the
  /// part in brackets becomes an axis. So each phase of a stride is a plain window.
  bool unslide(const Step& slider, const Step& window) {
    const int64_t unit = std::gcd(slider.size, window.size) * (slider.size < 0 ? -1 : 1);
    const Expr a = number(slider.size / unit);
    const int64_t b = window.size / unit;
    const AxisRef& tap = window.axis;
    const bool is_short =
        is_constant(slider.axis->extent) || as_int(tap->extent).value_or(INT64_MAX) <= kShortWindow;
    if (!is_short ||
        indices_in(sum_.axes).prove(le(tap->extent, a) | le(slider.axis->extent, std::abs(b))))
      return false;
    const AxisRef turn = new_axis(tap, "", ceil_div(tap->extent, a));
    const AxisRef phase = phases_.emplace_back(new_axis(tap, "_phase", a));
    const Expr reach = (turn->extent - 1) * std::abs(b);
    const AxisRef position = new_axis(slider.axis, "", slider.axis->extent + reach);
    // Counted from the other end, the turns read forward through memory.
    const Expr turns = b > 0 ? turn->extent - 1 - turn->var : turn->var;
    change_within(tap, a * turns + phase->var, {turn, phase});
    change_within(slider.axis, position->var - turns * b - (b > 0 ? number(0) : reach), {position});
    Indices known = indices_in(sum_.axes);
    for (Expr& subscript : subscripts_) subscript = known.tidy(subscript);
    return true;
  }

  TensorRef scattered() {
    Axes axes = axes_over(shape_);
    for (size_t d = 0; d < shape_.size(); ++d) {
      const AxisRef axis = bare_axis(d);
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
