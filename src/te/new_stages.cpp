// The primitives of the classic schedule that add a stage to the graph.
#include <algorithm>

#include "ir/build.h"
#include "ir/loops.h"
#include "ir/printer.h"
#include "schedule/algebra.h"
#include "schedule/tree.h"
#include "te/stages.h"

namespace tenloom::te::graph {

using namespace ir;
using schedule::refuse;

namespace {

/// New axes of the same ranges, with the change added to `renamed`.
Axes copies_of(const Axes& axes, const std::string& suffix, Substitution& renamed) {
  return transformed(axes, [&](const AxisRef& axis) {
    return with(*substitute(axis, renamed),
                [&](Axis& copy) { renamed[axis->var] = copy.var = copy_var(axis->var, suffix); });
  });
}

bool reduces(const AxisRef& axis) { return axis->role == AxisKind::kReduce; }

}  // namespace

void StageSchedule::redefine(const OperationRef& op, const OperationRef& formula) {
  keys_[formula] = key_of(op);
  Stage& changed = edit(op);
  changed.op = formula;
  std::erase_if(changed.leaves, reduces);
  std::erase_if(changed.relations,
                [](const Relation& relation) { return reduces(relation.after[0]); });
  std::ranges::copy_if(changed.roots(), std::back_inserter(changed.leaves), reduces);
}

TensorRef StageSchedule::cache_read(const TensorRef& tensor, const std::string& scope,
                                    const std::vector<OperationRef>& readers) {
  const TensorRef source = outputs_of(key_of(tensor->op))[tensor->value_index];
  TensorRef cache = copy_of(source, concat(source->op->name, '_', scope));
  const auto redirected = [&](const auto& node) {
    return rewrite<SymbolicTensor>(node, [&](const SymbolicTensor& t) {
      return is_same_tensor(t, *source) ? cache : nullptr;
    });
  };
  for (const OperationRef& reader : readers) {
    const OperationRef& formula = stage(reader).op;
    if (redirected(formula) == formula || formula.as<ScanOp>()) {
      refuse("cache_read", "stage '", reader->name, "' does not read '", tensor->op->name,
             "' in its body: list the stages that do");
    }
  }
  if (readers.empty())
    refuse("cache_read", "'", tensor->op->name, "' needs readers: list at least one stage");
  add(cache->op).scope = scope;
  for (const OperationRef& reader : readers) {
    Stage& changed = edit(reader);
    changed.op = redirected(changed.op);
    changed.restate_ranges([&](const AxisRef& axis) { return redirected(axis); });
    keys_[changed.op] = OperationRef(key_of(reader));
  }
  return cache;
}

Tensors StageSchedule::cache_write(const OperationRef& op, const std::string& scope) {
  const Ref<const ComputeOp> formula = &formula_of("cache_write", stage(op));
  Substitution renamed;
  Axes axes = copies_of(formula->axis, "_c", renamed);
  const auto moved = substitute(formula, renamed);
  Tensors caches = outputs_of(
      make<ComputeOp>(concat(formula->name, '_', scope), formula->tag_name, axes, moved->body));
  const Stage before = stage(op);
  Stage& cache = add(caches[0]->op);
  cache.scope = scope;
  // The reduction loops move to the cache stage, with their splits, marks and attached stages.
  std::erase_if(cache.leaves, reduces);
  std::unordered_map<VarRef, Axes> successors;
  for (const AxisRef& leaf : before.leaves) {
    if (!reduces(leaf)) continue;
    cache.leaves.push_back(leaf);
    if (before.marks.contains(leaf)) cache.marks[leaf] = before.marks.at(leaf);
    successors[leaf->var] = {leaf};
  }
  pass_attachments(op, cache.op, successors);
  std::ranges::copy_if(before.relations, std::back_inserter(cache.relations),
                       [](const Relation& r) { return reduces(r.after[0]); });
  cache.restate_ranges([&](const AxisRef& axis) { return substitute(axis, renamed); });
  redefine(op, with(*formula, [&](ComputeOp& copy) {
             copy.body = transformed(caches, [&](const TensorRef& tensor) {
               return read(tensor, point_of(formula->axis));
             });
           }));
  return caches;
}

Tensors StageSchedule::rfactor(const OperationRef& op, const AxisRef& loop, int64_t position) {
  constexpr std::string_view kStep = "rfactor";
  const Stage& current = stage(op);
  const Ref<const ComputeOp> formula = &formula_of(kStep, current);
  const AxisRef axis = *find_leaf(kStep, current, loop);
  const auto* whole = formula->body[0].as<Reduce>();
  const std::string subject = concat("loop '", axis->var->name, "' of stage '", formula->name, "'");
  const auto is_in_extent = [&](const AxisRef& root) { return uses(axis->extent, root->var); };
  if (!reduces(axis) || contains<TensorRead>(axis->extent) ||
      std::ranges::any_of(current.roots(), is_in_extent)) {
    refuse(kStep, subject, " must be a reduction loop of a fixed extent: choose one that is");
  }
  const int64_t rank = std::ssize(formula->axis);
  if (position < -rank - 1 || position > rank) {
    refuse(kStep, "expected a factor_axis from ", -rank - 1, " to ", rank, " for ", subject,
           ", got ", position);
  }
  if (position < 0) position += rank + 1;
  const auto sources = stages_behind(outputs_of(key_of(op)));
  for (const auto& [key, other] : stages_) {
    const auto is_read = [&](const TensorRef& state) { return has(sources, state->op); };
    if (position == 0 && key.as<ScanOp>() && !has(sources, key) &&
        std::ranges::any_of(key.as<ScanOp>()->state, is_read)) {
      refuse(kStep, subject, " is in the scan '", key->name,
             "', whose time must stay the first axis: pass factor_axis=1");
    }
  }
  const auto is_outermost = [&](const AxisRef& leaf) {
    return leaf == axis || (reduces(leaf) && !is_int(leaf->extent, 1));
  };
  const bool keeps_order = *std::ranges::find_if(current.leaves, is_outermost) == axis;
  if (schedule::algebra_of(*whole->combiner) <
      (keeps_order ? schedule::Algebra::kAssociative : schedule::Algebra::kCommutative)) {
    refuse(kStep, "the result depends on the order of the steps, which factoring ", subject,
           " would change: factor the outermost loop of an associative reducer, or break ties in "
           "the reducer");
  }

  Stage reduction = current;
  std::erase_if(reduction.relations,
                [](const Relation& relation) { return !reduces(relation.after[0]); });
  std::erase_if(reduction.leaves, std::not_fn(reduces));
  Axes other_loops = reduction.leaves;
  std::erase(other_loops, axis);
  reduction.leaves.insert(reduction.leaves.end(), formula->axis.begin(), formula->axis.end());
  const auto [values, is_in_range] =
      reduction.in_leaves([](const AxisRef& a) { return Range{a->min, a->extent}; });

  Substitution renamed;
  Axes axes = copies_of(formula->axis, "", renamed);
  const Expr count = is_constant(axis->extent) ? max(axis->extent, 0) : axis->extent;
  const AxisRef factor =
      *axes.insert(axes.begin() + position, spatial_axis(axis->var->name, count));
  renamed[axis->var] = cast(axis->var->dtype, factor->var + substitute(axis->min, renamed));
  const Axes new_loops = copies_of(
      transformed(other_loops, [&](const AxisRef& step) { return substitute(step, values); }), "",
      renamed);
  const auto moved = [&](const Expr& e) { return substitute(substitute(e, values), renamed); };
  const Expr condition = both(is_in_range, whole->condition);
  const Exprs partial = reduce(whole->combiner, transformed(whole->source, moved), new_loops,
                               moved(condition), neutral_values(*whole->combiner));
  Tensors partials =
      outputs_of(make<ComputeOp>(formula->name + "_rf", formula->tag_name, axes, partial));
  add(partials[0]->op);
  std::unordered_map<VarRef, Axes> successors{{axis->var, {factor}}};
  for (size_t d = 0; d < other_loops.size(); ++d) successors[other_loops[d]->var] = {new_loops[d]};
  pass_attachments(op, partials[0]->op, successors);

  const AxisRef part = reduce_axis(axis->var->name + "_v", constant(kInt32, 0), count);
  Exprs indices = point_of(formula->axis);
  indices.insert(indices.begin() + position, part->var);
  const Exprs items =
      transformed(partials, [&](const TensorRef& tensor) { return read(tensor, indices); });
  redefine(op, with(*formula, [&](ComputeOp& total) {
             total.body = reduce(whole->combiner, items, {part}, nullptr, whole->init);
           }));
  return partials;
}

}  // namespace tenloom::te::graph
