// Adds an axis of examples to each stage that depends on the example.
#include "te/batching.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/loops.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "te/scans.h"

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

bool Batch::varies(const NodeRef& code) const {
  return std::ranges::any_of(tensors_in(code),
                             [this](auto& tensor) { return readers_.contains(key_of(*tensor)); }) ||
         std::ranges::any_of(values_, [&](const auto& entry) { return uses(code, entry.first); });
}

Expr Batch::in_example(const Expr& e, const Expr& example) const {
  Substitution values;
  for (const auto& [var, value] : values_) values[var] = cast(var->dtype, value(example));
  return rewrite<TensorRead>(substitute(e, values), [&](const TensorRead& access) -> Expr {
    const auto reader = readers_.find(key_of(*access.producer));
    return reader == readers_.end() ? nullptr : reader->second(example, access.indices);
  });
}

/// Batches the states of the scans that vary, in a pass of its own: a state precedes the stages
/// that show whether its scan varies.
void Batch::vary_scans(const std::vector<OperationRef>& operations) {
  const Scans scans(operations);
  std::unordered_set<OperationRef> varying;
  for (const OperationRef& op : operations) {
    const auto is_varying = [&](const TensorRef& input) { return varying.contains(input->op); };
    if (!varies(op) && std::ranges::none_of(inputs_of(*op), is_varying)) continue;
    varying.insert(op);
    const auto* scan = op.as<ScanOp>();
    if (!scan || seen_.contains(op)) continue;
    for (const OperationRef& stage : scans.cell_of(op)) scan_stages_.insert(stage);
    for (const TensorRef& first_rows : scan->init) scan_stages_.insert(first_rows->op);
    for (const TensorRef& state : scan->state) {
      place(state,
            placeholder(state->op->name, with_inserted(state->shape, 1, size_), state->dtype), 1);
    }
  }
}

void Batch::add(const OperationRef& op) {
  if (!seen_.insert(op).second || (!varies(op) && !scan_stages_.contains(op))) return;
  const Tensors results = outputs_of(op);
  const AxisRef example = spatial_axis("example", size_);
  const auto element = [&](const Expr& e) { return in_example(e, example->var); };
  const auto refuse = [&](std::string_view reason) {
    fail(ErrorKind::kValue, "'", op->name, "' cannot take one more axis: ", reason);
  };
  for_each<Var>(op, [&](const Var& var) {
    if (var.source && varies(var.source)) refuse("it uses a size that comes from data");
  });
  if (std::ranges::any_of(results[0]->shape, [this](const Expr& n) { return varies(n); }))
    refuse("its shape would vary along that");

  const size_t position = scan_stages_.contains(op) || op.as<ScanOp>() ? 1 : 0;
  Tensors batched;
  if (const auto* stage = op.as<ComputeOp>()) {
    batched = compute(op->name, with_inserted(stage->axis, position, example),
                      transformed(stage->body, element), op->tag_name, stage->attributes);
  } else if (const auto* steps = op.as<ScanOp>()) {
    const auto placed = [this](const Tensors& parts) {
      return transformed(parts, [this](auto& part) { return batched_.at(key_of(*part)).tensor; });
    };
    batched = scan(op->name, placed(steps->init), placed(steps->update), placed(steps->state),
                   op->tag_name);
  } else if (const auto* change = op.as<UpdateOp>()) {
    if (std::ranges::any_of(change->axis, [this](const AxisRef& a) { return varies(a); }))
      refuse("the number of its writes would vary along that");
    batched = outputs_of(with(*change, [&](UpdateOp& u) {
      u.base = examples_first(u.base);
      u.axis = with_inserted(u.axis, 0, example);
      u.indices = with_inserted<Expr>(transformed(u.indices, element), 0, example->var);
      u.value = element(u.value);
      u.condition = element(u.condition);
    }));
  } else {
    refuse("it is no formula");
  }
  for (size_t i = 0; i < results.size(); ++i) place(results[i], batched[i], position);
}

TensorRef Batch::examples_first(const TensorRef& tensor) {
  const auto found = batched_.find(key_of(*tensor));
  if (found != batched_.end() && found->second.example_axis == 0) return found->second.tensor;
  const AxisRef example = spatial_axis("example", size_);
  const Axes axes = axes_over(tensor->shape);
  return compute(tensor->op->name, with_inserted(axes, 0, example),
                 {in_example(read(tensor, point_of(axes)), example->var)})[0];
}

Tensors Batch::of(const Tensors& outputs) {
  const std::vector<OperationRef> operations = operations_reachable_from(outputs);
  vary_scans(operations);
  for (const OperationRef& op : operations) add(op);
  return transformed(outputs, [this](const TensorRef& output) { return examples_first(output); });
}

Tensors batched(const Tensors& outputs, const Tensors& inputs, const Tensors& batches) {
  Batch batch(batches.at(0)->shape.at(0));
  for (size_t i = 0; i < inputs.size(); ++i) {
    batch.vary(inputs[i], [all = batches.at(i)](const Expr& example, const Exprs& indices) {
      return read(all, with_inserted(indices, 0, example));
    });
  }
  return batch.of(outputs);
}

}  // namespace tenloom::te::graph
