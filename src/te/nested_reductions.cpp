// Extracts nested reductions, with the conditions under which they were evaluated.
#include "te/nested_reductions.h"

#include <unordered_map>
#include <utility>

#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

/// Whether the two are results of the same tuple reduction.
bool are_siblings(const Reduce& a, const Reduce& b) {
  return a.combiner == b.combiner && a.source == b.source && a.init == b.init && a.axis == b.axis &&
         a.condition == b.condition;
}

bool is_whole_reduction(const Exprs& body) {
  const auto* first = body[0].as<Reduce>();
  if (!first || first->source.size() != body.size()) return false;
  for (int64_t i = 0; i < std::ssize(body); ++i) {
    const auto* item = body[i].as<Reduce>();
    if (!item || item->value_index != i || !are_siblings(*first, *item)) return false;
  }
  return true;
}

Exprs all_values(const Reduce& r) {
  return reduce(r.combiner, r.source, r.axis, r.condition, r.init);
}

class Extractor final : public Rewriter {
 public:
  Extractor(std::string name, Axes axes, Expr guard, int& count)
      : name_(std::move(name)), axes_(std::move(axes)), guard_(std::move(guard)), count_(count) {}

  Expr expr(const Expr& e) override {
    if (!contains<Reduce>(e)) return e;
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    Expr result;
    if (const auto* reduction = e.as<Reduce>()) {
      result = stage_of(*reduction)[reduction->value_index];
    } else if (const Call* choice = as_call(e, Intrinsic::kIfThenElse)) {
      const Expr condition = expr(choice->args[0]);
      const Expr a = within({}, condition).expr(choice->args[1]);
      result = if_then_else(condition, a, within({}, logical_not(condition)).expr(choice->args[2]));
    } else {
      result = children(e);
    }
    return done_[e] = result;
  }

  /// The values of `r`, with no reduction left inside it.
  Exprs flattened(const Reduce& r) {
    const Axes axes = transformed(r.axis, [this](const AxisRef& axis) { return children(axis); });
    const Expr condition = within(axes, bool_constant(true)).expr(r.condition);
    Extractor inside = within(axes, condition);
    return reduce(r.combiner, transformed(r.source, [&](const Expr& e) { return inside.expr(e); }),
                  axes, condition, transformed(r.init, [this](const Expr& e) { return expr(e); }));
  }

 private:
  Extractor within(const Axes& more_axes, const Expr& condition) const {
    Axes axes = axes_;
    axes.insert(axes.end(), more_axes.begin(), more_axes.end());
    return {name_, axes, both(guard_, condition), count_};
  }

  /// Reads of the results of a stage that computes `original`, which is made on first use.
  Exprs stage_of(const Reduce& original) {
    for (const auto& [known, reads] : stages_) {
      if (are_siblings(*known, original)) return reads;
    }
    // The new stage must not read what the conditions around the reduction were there to avoid.
    const Expr guarded = with(*flattened(original)[0].as<Reduce>(), [&](Reduce& r) {
      r.condition = both(guard_, r.condition);
      for (AxisRef& axis : r.axis) {
        axis = with(*axis, [&](Axis& a) {
          for (Expr* bound : {&a.min, &a.extent}) {
            if (contains<TensorRead>(*bound)) *bound = if_then_else(guard_, *bound, 0);
          }
        });
      }
      for (Expr& value : r.init) value = if_then_else(guard_, value, 0);
    });
    const std::vector<NodeRef> used = free_items(guarded);
    Axes axes;
    Exprs indices;
    Substitution renamed;
    for (const AxisRef& axis : axes_) {
      if (!has(used, axis->var) || has(original.axis, axis)) continue;
      for (const AxisRef& other : axes_) {
        if (!uses(axis->extent, other->var) && !uses(axis->min, other->var)) continue;
        fail(ErrorKind::kValue, "'", name_, "': a nested reduction uses '", axis->var->name,
             "', whose range depends on '", other->var->name,
             "': compute it as a stage of its own");
      }
      axes.push_back(spatial_axis(axis->var->name, axis->extent));
      renamed[axis->var] = cast(axis->var->dtype, axes.back()->var + axis->min);
      indices.push_back(axis->var - axis->min);
    }
    const Tensors outputs = compute(concat(name_, "_reduce", count_++), axes,
                                    all_values(*substitute(guarded, renamed).as<Reduce>()));
    stages_.emplace_back(&original,
                         transformed(outputs, [&](auto& t) { return read(t, indices); }));
    return stages_.back().second;
  }

  std::string name_;
  Axes axes_;
  Expr guard_;
  int& count_;
  std::unordered_map<Expr, Expr> done_;
  std::vector<std::pair<const Reduce*, Exprs>> stages_;
};

}  // namespace

Exprs extract_nested_reductions(const std::string& name, const Axes& axes, Exprs body) {
  int count = 0;
  Extractor extractor(name, axes, bool_constant(true), count);
  if (is_whole_reduction(body)) return extractor.flattened(*body[0].as<Reduce>());
  for (Expr& value : body) value = extractor.expr(value);
  return body;
}

}  // namespace tenloom::te::graph
