// Adds an axis of examples to each stage that depends on the example.
#include "te/batching.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/loops.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "te/control.h"
#include "te/cuts.h"
#include "te/scans.h"
#include "te/variation.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

template <class Item>
std::vector<Item> with_inserted(std::vector<Item> items, size_t position, const Item& item) {
  items.insert(items.begin() + static_cast<ptrdiff_t>(position), item);
  return items;
}

}  // namespace

void Batch::vary(const TensorRef& tensor, Reader reader) {
  varied_.push_back(tensor);
  readers_[key_of(*tensor)] = std::move(reader);
  seen_.insert(tensor->op);
}

void Batch::vary(const VarRef& var, std::function<Expr(const Expr&)> value) {
  values_[var] = std::move(value);
}

void Batch::place(const TensorRef& tensor, const TensorRef& batched, size_t position) {
  batched_[key_of(*tensor)] = {batched, position};
  vary(tensor, [batched, position](const Expr& example, const Exprs& indices) {
    return read(batched, with_inserted(indices, position, example));
  });
}

Expr Batch::in_example(const Expr& e, const Expr& example) const {
  Substitution values;
  for (const auto& [var, value] : values_) values[var] = cast(var->dtype, value(example));
  for_each<Var>(e, [&](const Var& var) {
    const auto* source = var.source.as<SymbolicTensor>();
    if (source && requirements_.contains(source->op)) values[&var] = requirements_.at(source->op);
  });
  return rewrite<TensorRead>(substitute(e, values), [&](const TensorRead& access) -> Expr {
    const auto reader = readers_.find(key_of(*access.producer));
    return reader == readers_.end() ? nullptr : reader->second(example, access.indices);
  });
}

TensorRef Batch::examples_first(const TensorRef& tensor) {
  if (local_.contains(tensor->op))
    fail(ErrorKind::kValue, "the shape of '", tensor->op->name, "' may differ between examples");
  const auto found = batched_.find(key_of(*tensor));
  if (found != batched_.end() && found->second.example_axis == 0) return found->second.tensor;
  const AxisRef example = spatial_axis("example", size_);
  const Axes axes = axes_over(tensor->shape);
  return compute(tensor->op->name, with_inserted(axes, 0, example),
                 {in_example(read(tensor, point_of(axes)), example->var)})[0];
}

Tensors Batch::examples_first(const Tensors& tensors) {
  return transformed(tensors, [this](const TensorRef& tensor) { return examples_first(tensor); });
}

Tensors Batch::placed(const Tensors& tensors) const {
  return transformed(tensors,
                     [this](const TensorRef& x) { return batched_.at(key_of(*x)).tensor; });
}

TensorRef Batch::sum_over_examples(const TensorRef& tensor) {
  const TensorRef all = examples_first(tensor);
  const AxisRef example = reduce_axis("example", constant(kInt32, 0), size_);
  const Axes axes = axes_over(tensor->shape);
  const DType dtype = tensor->dtype.bits < 32 ? kFloat32 : tensor->dtype;
  const Expr term = cast(dtype, read(all, with_inserted<Expr>(point_of(axes), 0, example->var)));
  return compute(tensor->op->name + "_total", axes,
                 reduce(make_reducer(BinaryOp::kAdd, dtype), {term}, {example}, nullptr, {}))[0];
}

void Batch::require_of_all_examples(const ComputeOp& verdict) {
  const AxisRef example = reduce_axis("example", constant(kInt32, 0), size_);
  const Exprs worst = reduce(make_reducer(BinaryOp::kMin, kInt32),
                             {in_example(verdict.body[0], example->var)}, {example}, nullptr, {});
  requirements_[&verdict] =
      requirement(lt(0, read(compute("worst", {}, worst)[0], {})), verdict.name);
}

/// Places `results` as the state of a loop, each step of which computes one example's from slices
/// of the batched tensors.
void Batch::loop_over_examples(const Tensors& results) {
  const AxisRef example = spatial_axis("example", size_);
  const Tensors cuts = first_reached(results, varied_);
  const Tensors slices = transformed(cuts, [&](const TensorRef& cut) {
    const Axes axes = axes_over(cut->shape);
    return compute(cut->op->name + "_slice", axes,
                   {in_example(read(cut, point_of(axes)), example->var)})[0];
  });
  const Tensors own = with_replaced(results, cuts, slices);
  Tensors init, updates, state;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = results[i]->op->name;
    const Axes axes = axes_over(own[i]->shape);
    const Exprs shape = with_inserted(own[i]->shape, 0, size_);
    init.push_back(compute(name + "_start", axes_over(shape), {constant(own[i]->dtype, 0)})[0]);
    state.push_back(placeholder(name, shape, own[i]->dtype));
    updates.push_back(update(name, state[i], axes,
                             with_inserted<Expr>(point_of(axes), 0, example->var),
                             read(own[i], point_of(axes)), bool_constant(true), nullptr));
  }
  const OperationRef steps =
      loop(results[0]->op->name, example, init, updates, state, false)[0]->op;
  const Tensors all = outputs_of(
      with(*steps.as<LoopOp>(), [](LoopOp& tagged) { tagged.tag_name = kLoopOverExamples; }));
  for (size_t i = 0; i < results.size(); ++i) place(results[i], all[i], 0);
}

/// The outputs of the batched `op`, with the examples along axis `position`.
Tensors Batch::with_example_axis(const OperationRef& op, size_t position) {
  const AxisRef example = spatial_axis("example", size_);
  const auto element = [&](const Expr& e) { return in_example(e, example->var); };
  if (const auto* stage = op.as<ComputeOp>()) {
    return compute(op->name, with_inserted(stage->axis, position, example),
                   transformed(stage->body, element), op->tag_name, stage->attributes);
  }
  if (const auto* steps = op.as<ScanOp>()) {
    return scan(op->name, placed(steps->init), placed(steps->update), placed(steps->state),
                op->tag_name);
  }
  if (const auto* change = op.as<UpdateOp>()) {
    return outputs_of(with(*change, [&](UpdateOp& u) {
      u.base = examples_first(u.base);
      u.axis = with_inserted(u.axis, 0, example);
      u.indices = with_inserted<Expr>(transformed(u.indices, element), 0, example->var);
      u.value = element(u.value);
      u.condition = element(u.condition);
    }));
  }
  if (const auto* choice = op.as<BranchOp>()) {
    return branch(op->name, choice->condition, examples_first(choice->then_values),
                  examples_first(choice->else_values));
  }
  if (const auto* steps = op.as<LoopOp>()) {
    // A state that is the same for all examples, such as a counter, stays as it is.
    Tensors init = steps->init, updates = steps->update, state = steps->state;
    for (size_t i = 0; i < state.size(); ++i) {
      if (!batched_.contains(key_of(*state[i]))) continue;
      for (Tensors* part : {&init, &updates, &state}) (*part)[i] = examples_first((*part)[i]);
    }
    return loop(op->name, steps->counter, init, updates, state, steps->stops_early);
  }
  const auto& input = *op.as<PlaceholderOp>();
  return {placeholder(op->name, with_inserted(input.shape, position, size_), input.dtype)};
}

void Batch::add(const OperationRef& op) {
  if (op->tag_name == kRequirementTag) return require_of_all_examples(*op.as<ComputeOp>());
  const size_t position = scan_stages_.contains(op) || op.as<ScanOp>() ? 1 : 0;
  const Tensors results = outputs_of(op);
  const Tensors batched = with_example_axis(op, position);
  for (size_t i = 0; i < results.size(); ++i) {
    if (batched[i]->shape.size() > results[i]->shape.size()) {
      place(results[i], batched[i], position);
    } else {
      vary(results[i], [shared = batched[i]](const Expr& /*example*/, const Exprs& indices) {
        return read(shared, indices);
      });
    }
  }
}

Tensors Batch::of(const Tensors& outputs, const Rules& rules) {
  Tensors roots = outputs;
  for (const Rule& rule : rules)
    roots = joined({roots, rule.outputs, rule.heads, rule.inputs, rule.gradients});
  const std::vector<OperationRef> operations = operations_reachable_from(roots);
  const Variations variations(operations, roots, rules, [this](const OperationRef& op) {
    return seen_.contains(op) ||
           std::ranges::any_of(values_, [&](const auto& entry) { return uses(op, entry.first); });
  });

  const Scans scans(operations);
  for (const OperationRef& op : operations) {
    const auto* scan = op.as<ScanOp>();
    if (!scan || variations.of(op) != Variation::kValues) continue;
    for (const OperationRef& stage : scans.cell_of(op)) scan_stages_.insert(stage);
    for (const TensorRef& part : joined({scan->init, scan->state})) scan_stages_.insert(part->op);
  }
  for (const Rule& rule : rules) {
    for (size_t i = 0; i < rule.heads.size(); ++i) {
      if (scan_stages_.contains(rule.outputs[i]->op)) scan_stages_.insert(rule.heads[i]->op);
    }
  }

  // The outputs come first, and so never share a loop with a rule's gradients, which read its
  // heads.
  std::vector<OperationRef> pending = operations_reachable_from(outputs);
  for (const OperationRef& op : joined({pending, operations})) {
    const Variation variation = variations.of(op);
    if (variation == Variation::kNone || !seen_.insert(op).second) continue;
    if (variation == Variation::kValues) add(op);
    if (variation == Variation::kLocal) local_.insert(op);
    if (variation != Variation::kDivergent) continue;
    std::erase_if(pending, [this](const OperationRef& other) { return seen_.contains(other); });
    loop_over_examples(variations.sharing_a_loop(op, pending));
  }
  return examples_first(outputs);
}

std::optional<Rule> Batch::of(const Rule& rule) {
  const auto is_local = [this](const TensorRef& tensor) { return local_.contains(tensor->op); };
  if (std::ranges::any_of(joined({rule.outputs, rule.inputs}), is_local)) return std::nullopt;
  if (!seen_.contains(rule.outputs[0]->op)) return rule;
  Rule result{placed(rule.outputs), placed(rule.heads), {}, {}};
  for (size_t i = 0; i < rule.inputs.size(); ++i) {
    const TensorRef& input = rule.inputs[i];
    const bool is_shared = !seen_.contains(input->op);
    result.inputs.push_back(is_shared ? input : examples_first(input));
    result.gradients.push_back(is_shared ? sum_over_examples(rule.gradients[i])
                                         : examples_first(rule.gradients[i]));
  }
  return result;
}

std::pair<Tensors, Rules> batched(const Tensors& outputs, const Rules& rules, const Tensors& inputs,
                                  const Tensors& batches) {
  Batch batch(batches.at(0)->shape.at(0));
  for (size_t i = 0; i < inputs.size(); ++i) {
    batch.vary(inputs[i], [all = batches.at(i)](const Expr& example, const Exprs& indices) {
      return read(all, with_inserted(indices, 0, example));
    });
  }
  const Rules in_reach = rules_in_reach(outputs, rules);
  Tensors results = batch.of(outputs, in_reach);
  Rules batched_rules;
  for (const Rule& rule : in_reach) {
    if (const auto batched_rule = batch.of(rule)) batched_rules.push_back(*batched_rule);
  }
  return {std::move(results), std::move(batched_rules)};
}

}  // namespace tenloom::te::graph
