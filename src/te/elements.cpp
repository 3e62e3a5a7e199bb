// An interpreter of tensor expressions, element by element, with a limit on its work.
#include "te/elements.h"

#include <map>

#include "ir/build.h"
#include "ir/loops.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "te/exact.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

constexpr int64_t kMaxSteps = 100000;
constexpr int64_t kMaxTerms = 1024;

/// Thrown where a value is not known until the call, or is too much work to evaluate.
struct Unknown : std::exception {};

class Evaluator final : public Rewriter {
 public:
  Evaluator(const ElementSource& known, const ElementSource& stand_in, int64_t least_size)
      : known_(known), stand_in_(stand_in), least_size_(least_size) {}

  Expr expr(const Expr& e) override {
    if (++steps_ > kMaxSteps) throw Unknown();
    if (const auto* access = e.as<TensorRead>()) {
      int64_t position = 0;
      for (size_t d = 0; d < access->indices.size(); ++d) {
        const int64_t index = evaluate_to_int(access->indices[d]);
        const int64_t extent = evaluate_to_int(access->producer->shape[d]);
        if (index < 0 || index >= extent)
          fail(ErrorKind::kIndex, "index ", index, " is out of bounds for '",
               access->producer->op->name, "', whose extent is ", extent);
        position = position * extent + index;
      }
      return element(access->producer, position);
    }
    if (const auto* reduction = e.as<Reduce>()) return reduced(*reduction);
    const Call* choice = as_call(e, Intrinsic::kIfThenElse);
    if (!choice) return children(e);
    const Expr condition = evaluate_and_simplify(choice->args[0]);
    if (is_constant(condition)) return expr(choice->args[is_int(condition, 0) ? 2 : 1]);
    return if_then_else(condition, expr(choice->args[1]), expr(choice->args[2]));
  }

  Expr element(const TensorRef& tensor, int64_t position) {
    Expr& value = elements_[{key_of(*tensor), position}];
    if (value) return value;
    const int depth = depth_;
    try {
      return value = evaluate_element(tensor, position);
    } catch (const Unknown&) {
      depth_ = depth;
      const std::optional<Expr> variable = stand_in_(tensor, position);
      if (!variable) throw;
      return value = *variable;
    }
  }

  int64_t volume(const Exprs& extents) {
    return evaluate_to_int(
        product(transformed(extents, [](const Expr& n) { return cast(kIndex, n); })));
  }

 private:
  Expr evaluate_element(const TensorRef& tensor, int64_t position) {
    const auto* stage = tensor->op.as<ComputeOp>();
    if (!stage) {
      const std::optional<Expr> given = known_(tensor, position);
      return given ? *given : throw Unknown();
    }
    depth_ += stage->depth;
    if (depth_ > kMaxDepth) throw Unknown();
    Expr value = evaluate_and_simplify(
        substitute(stage->body[tensor->value_index], point_at(stage->axis, position)));
    depth_ -= stage->depth;
    return value;
  }

  Expr evaluate_and_simplify(const Expr& e) {
    const Expr value = expr(e);
    Ranges sizes;
    for_each<Var>(value, [&](const Var& size) {
      if (size.source && !size.is_size) return;
      const int64_t least = size.source ? 0 : least_size_;
      sizes[&size] = {constant(size.dtype, least), constant(size.dtype, INT32_MAX - least)};
    });
    return is_constant(value) ? value : simplified(value, sizes);
  }

  int64_t evaluate_to_int(const Expr& e) {
    const auto value = as_int(evaluate_and_simplify(e));
    return value ? *value : throw Unknown();
  }

  Substitution point_at(const Axes& axes, int64_t position) {
    Substitution point;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      const int64_t extent = evaluate_to_int((*axis)->extent);
      point[(*axis)->var] =
          constant((*axis)->var->dtype, evaluate_to_int((*axis)->min) + position % extent);
      position /= extent;
    }
    return point;
  }

  Expr reduced(const Reduce& reduction) {
    Exprs totals = reduction.init.empty() ? reduction.combiner->identity : reduction.init;
    const int64_t count = volume(extents_of(reduction.axis));
    if (count > kMaxTerms) throw Unknown();
    for (int64_t step = 0; step < count; ++step) {
      const Substitution point = point_at(reduction.axis, step);
      if (evaluate_to_int(substitute(reduction.condition, point)) == 0) continue;
      totals = apply_reducer(
          *reduction.combiner, totals,
          transformed(reduction.source, [&](const Expr& e) { return substitute(e, point); }));
      for (Expr& total : totals) total = evaluate_and_simplify(total);
    }
    return expr(totals[reduction.value_index]);
  }

  const ElementSource& known_;
  const ElementSource& stand_in_;
  int64_t least_size_;
  std::map<std::pair<TensorKey, int64_t>, Expr> elements_;
  int64_t steps_ = 0;
  int depth_ = 0;
};

}  // namespace

std::optional<Exprs> elements_of(const TensorRef& tensor, const ElementSource& known,
                                 const ElementSource& stand_in, int64_t least_size) try {
  Evaluator evaluator(known, stand_in, least_size);
  Exprs elements;
  for (int64_t i = 0, count = evaluator.volume(tensor->shape); i < count; ++i)
    elements.push_back(evaluator.element(tensor, i));
  return elements;
} catch (const Unknown&) {
  return std::nullopt;
}

}  // namespace tenloom::te::graph
