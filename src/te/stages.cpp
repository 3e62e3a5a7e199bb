// The primitives of the classic schedule that only edit a stage's record.
#include "te/stages.h"

#include <algorithm>

#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "schedule/algebra.h"
#include "schedule/tree.h"

namespace tenloom::te::graph {

using namespace ir;
using schedule::refuse;

namespace {

std::string describe(const Stage& stage, const AxisRef& axis) {
  return concat("loop '", axis->var->name, "' of stage '", stage.op->name, "'");
}

AxisRef derived_axis(const Axis& model, const std::string& name, const Expr& extent) {
  const DType dtype = promote(model.var->dtype, extent->dtype);
  return make<Axis>(make_var(name, dtype), constant(dtype, 0), extent, model.role);
}

}  // namespace

Axes Stage::roots() const {
  if (const auto* scan = op.as<ScanOp>()) return {scan->scan_axis};
  if (!op.as<ComputeOp>()) return {};
  Axes axes = op.as<ComputeOp>()->axis;
  if (const auto* reduction = op.as<ComputeOp>()->body[0].as<Reduce>())
    axes.insert(axes.end(), reduction->axis.begin(), reduction->axis.end());
  return axes;
}

std::pair<Substitution, Expr> Stage::in_leaves(FunctionRef<Range(const AxisRef&)> range_of) const {
  std::unordered_map<AxisRef, Expr> offsets;
  for (const AxisRef& leaf : leaves) offsets[leaf] = leaf->var - range_of(leaf).min;
  Exprs conditions;
  for (auto relation = relations.rbegin(); relation != relations.rend(); ++relation) {
    const Axes& after = relation->after;
    Expr value = offsets[after[0]];
    if (after.size() == 2) {
      const AxisRef& outer = after[0];
      const AxisRef& inner = after[1];
      value = value * range_of(inner).extent + offsets[inner];
      const Expr whole = range_of(relation->before[0]).extent;
      const Expr covered = range_of(outer).extent * range_of(inner).extent;
      const bool is_exact_split = is_int(simplified(le(covered, whole), {}), 1);
      if (!is_exact_split) conditions.push_back(lt(value, whole));
    }
    for (size_t d = relation->before.size(); d-- > 0;) {
      const Expr extent = range_of(relation->before[d]).extent;
      offsets[relation->before[d]] = d == 0 ? value : value % extent;
      value = value / extent;
    }
  }
  Substitution values;
  for (const AxisRef& root : roots()) {
    values[root->var] =
        has(leaves, root) ? root->var : cast(root->var->dtype, range_of(root).min + offsets[root]);
  }
  return {values, all_of(conditions)};
}

void Stage::restate_ranges(FunctionRef<AxisRef(const AxisRef&)> change) {
  std::unordered_map<VarRef, AxisRef> known;
  for (const AxisRef& root : roots()) known[root->var] = root;
  const auto restated = [&](const AxisRef& axis) {
    AxisRef& now = known[axis->var];
    if (!now) now = change(axis);
    return now;
  };
  leaves = transformed(leaves, restated);
  for (Relation& relation : relations) {
    relation.before = transformed(relation.before, restated);
    relation.after = transformed(relation.after, restated);
  }
  for (auto& [axis, own] : std::exchange(marks, {})) marks[restated(axis)] = std::move(own);
}

StageSchedule::StageSchedule(const std::vector<OperationRef>& outputs) {
  for (const OperationRef& op : outputs) {
    if (!keys_.contains(op)) std::ranges::copy(outputs_of(op), std::back_inserter(outputs_));
    keys_[op] = op;
  }
  for (const OperationRef& op : operations_reachable_from(outputs_)) add(op);
}

Stage& StageSchedule::add(const OperationRef& op) {
  keys_[op] = op;
  Stage& added = stages_[op];
  added.op = op;
  added.leaves = added.roots();
  return added;
}

const OperationRef& StageSchedule::key_of(const OperationRef& op) const {
  const auto found = keys_.find(op);
  if (found != keys_.end()) return found->second;
  fail(ErrorKind::kSchedule, "'", op->name,
       "' is no stage of this schedule: create it from outputs that depend on that one");
}

std::vector<OperationRef> StageSchedule::stages_behind(const Tensors& roots) const {
  return operations_reachable_from(roots, [this](const OperationRef& op) { return stage(op).op; });
}

std::vector<OperationRef> StageSchedule::order() const { return stages_behind(outputs_); }

Stage& StageSchedule::edit(const OperationRef& op) {
  has_steps_ = true;
  return stages_.at(key_of(op));
}

Axes::const_iterator StageSchedule::find_leaf(std::string_view step, const Stage& stage,
                                              const AxisRef& axis) {
  const auto found =
      std::ranges::find(stage.leaves, axis->var, [](const AxisRef& leaf) { return leaf->var; });
  if (found != stage.leaves.end()) return found;
  refuse(step, "'", axis->var->name, "' is not a loop of stage '", stage.op->name,
         "', or has been split or fused: choose among (",
         join(stage.leaves, [](const AxisRef& leaf) { return leaf->var->name; }), ')');
}

const ComputeOp& StageSchedule::formula_of(std::string_view step, const Stage& stage) {
  if (!stage.op.as<ComputeOp>())
    refuse(step, "stage '", stage.op->name, "' is no compute: choose one that is");
  return *stage.op.as<ComputeOp>();
}

Marks& StageSchedule::marks(std::string_view step, const OperationRef& op, const AxisRef& axis) {
  const AxisRef leaf = *find_leaf(step, stage(op), axis);
  return edit(op).marks[leaf];
}

void StageSchedule::add_relation(std::string_view step, const OperationRef& op,
                                 Axes::const_iterator place, const Relation& relation) {
  Stage& changed = edit(op);
  Marks inherited;
  for (const AxisRef& axis : relation.before) {
    const Marks& own = changed.marks[axis];
    if (own.mode != LoopKind::kSerial || own.intrinsic || !own.prefetches.empty()) {
      refuse(step, describe(changed, axis), " is already ",
             own.mode == LoopKind::kSerial ? "in use" : info(own.mode).name, ": ", step,
             " it first");
    }
    for (const auto& pragma : own.pragmas)
      set_attribute(inherited.pragmas, pragma->key, pragma->value);
  }
  changed.marks[relation.after[0]] = inherited;
  place = changed.leaves.erase(place, place + std::ssize(relation.before));
  changed.leaves.insert(place, relation.after.begin(), relation.after.end());
  changed.relations.push_back(relation);
  std::unordered_map<VarRef, Axes> successors;
  for (const AxisRef& axis : relation.before) successors[axis->var] = relation.after;
  pass_attachments(op, op, successors);
}

void StageSchedule::pass_attachments(const OperationRef& op, const OperationRef& heir,
                                     const std::unordered_map<VarRef, Axes>& successors) {
  const OperationRef& former = key_of(op);
  for (auto& [key, attached] : stages_) {
    if (attached.parent != former) continue;
    for (const VarRef& loop : Vars(attached.parent_loops)) {
      if (!successors.contains(loop)) continue;
      attached.parent = key_of(heir);
      std::erase(attached.parent_loops, loop);
      for (const AxisRef& axis : successors.at(loop)) attached.parent_loops.push_back(axis->var);
    }
  }
}

Axes StageSchedule::split(const OperationRef& op, const AxisRef& loop, const Expr& factor,
                          const Expr& parts) {
  const auto place = find_leaf("split", stage(op), loop);
  const AxisRef& axis = *place;
  const Expr& given = factor ? factor : parts;
  if (!factor == !parts || !given->dtype.is_integer() || as_int(given).value_or(1) <= 0 ||
      contains<TensorRead>(given)) {
    refuse("split", describe(stage(op), axis),
           " needs either a factor or nparts: give one positive integer");
  }
  const Expr rest = simplified(ceil_div(axis->extent, given), {});
  Axes pieces{derived_axis(*axis, axis->var->name + "_outer", factor ? rest : parts),
              derived_axis(*axis, axis->var->name + "_inner", factor ? factor : rest)};
  add_relation("split", op, place, {{axis}, pieces, {parts, factor}});
  return pieces;
}

AxisRef StageSchedule::fuse(const OperationRef& op, Axes axes) {
  const Stage& current = stage(op);
  for (AxisRef& axis : axes) axis = *find_leaf("fuse", current, axis);
  if (axes.size() == 1) return axes[0];
  if (axes.empty()) {
    formula_of("fuse", current);
    AxisRef unit = spatial_axis("unit", constant(kInt32, 1));
    add_relation("fuse", op, current.leaves.begin(), {{}, {unit}, {}});
    return unit;
  }
  std::ranges::sort(axes, {},
                    [&](const AxisRef& axis) { return find_leaf("fuse", current, axis); });
  const auto place = find_leaf("fuse", current, axes[0]);
  Expr extent = constant(kInt32, 1);
  for (size_t d = 0; d < axes.size(); ++d) {
    if (find_leaf("fuse", current, axes[d]) != place + static_cast<ptrdiff_t>(d)) {
      refuse("fuse", describe(current, axes[d]),
             " is not directly inside the one before it: reorder the loops first");
    }
    if (axes[d]->role != axes[0]->role) {
      refuse("fuse", "stage '", current.op->name, "' reduces over only one of '",
             axes[0]->var->name, "' and '", axes[d]->var->name,
             "': fuse spatial and reduction loops apart");
    }
    extent = cast(kInt64, extent) * axes[d]->extent;
  }
  if (as_int(extent).value_or(INT64_MAX) <= INT32_MAX) extent = cast(kInt32, extent);
  AxisRef fused = derived_axis(
      *axes[0],
      join(axes, [](const AxisRef& axis) { return axis->var->name; }, "_") + "_fused", extent);
  add_relation("fuse", op, place, {axes, {fused}, {}});
  return fused;
}

void StageSchedule::reorder(const OperationRef& op, const Axes& loops) {
  const Stage& current = stage(op);
  const Axes axes =
      transformed(loops, [&](const AxisRef& loop) { return *find_leaf("reorder", current, loop); });
  for (const AxisRef& axis : axes) {
    if (std::ranges::count(axes, axis) > 1)
      refuse("reorder", describe(current, axis), " is listed twice");
  }
  Axes leaves = current.leaves;
  auto next = axes.begin();
  for (AxisRef& leaf : leaves) {
    if (has(axes, leaf)) leaf = *next++;
  }
  const auto ordered_loops = [](Axes list) {
    std::erase_if(list, [](const AxisRef& axis) {
      return axis->role == AxisKind::kSpatial || is_int(axis->extent, 1);
    });
    return list;
  };
  if (ordered_loops(leaves) != ordered_loops(current.leaves)) {
    const auto* reduction =
        current.op.as<ComputeOp>() ? current.op.as<ComputeOp>()->body[0].as<Reduce>() : nullptr;
    if (!reduction ||
        schedule::algebra_of(*reduction->combiner) != schedule::Algebra::kCommutative) {
      refuse(
          "reorder", "the result of stage '", current.op->name,
          "' may depend on the order of the loops ",
          join(ordered_loops(current.leaves), [](const AxisRef& axis) { return axis->var->name; }),
          ": keep those in their order");
    }
  }
  edit(op).leaves = leaves;
}

void StageSchedule::set_mode(const OperationRef& op, const AxisRef& axis, LoopKind mode) {
  const std::string_view step = mode == LoopKind::kVectorized ? "vectorize" : info(mode).name;
  find_leaf(step, stage(op), axis);
  if (mode != LoopKind::kUnrolled && axis->role != AxisKind::kSpatial) {
    refuse(step, "each iteration of ", describe(stage(op), axis), " needs the one before: ",
           axis->role == AxisKind::kReduce ? "rfactor that loop first, or " : "",
           "choose a spatial loop");
  }
  Marks& own = marks(step, op, axis);
  own.mode = mode;
  own.thread = nullptr;
}

void StageSchedule::bind(const OperationRef& op, const AxisRef& axis, const AxisRef& thread) {
  const std::string& tag = thread->var->name;
  find_leaf("bind", stage(op), axis);
  if (!is_thread_tag(tag))
    refuse("bind", "'", tag, "' is no thread for ", describe(stage(op), axis),
           ": make one with thread_axis");
  if (axis->role != AxisKind::kSpatial &&
      !(axis->role == AxisKind::kReduce && tag.starts_with("threadIdx"))) {
    refuse("bind", "each iteration of ", describe(stage(op), axis),
           " needs the one before: bind a spatial loop, or a reduction to threadIdx");
  }
  Marks& own = marks("bind", op, axis);
  own.mode = LoopKind::kThread;
  own.thread = thread;
}

void StageSchedule::pragma(const OperationRef& op, const AxisRef& axis, const std::string& key,
                           const NodeRef& value) {
  set_attribute(marks("pragma", op, axis).pragmas, "pragma_" + key, value);
}

void StageSchedule::prefetch(const OperationRef& op, const AxisRef& axis, const TensorRef& tensor,
                             const Expr& distance) {
  const TensorRef original = outputs_of(key_of(tensor->op))[tensor->value_index];
  marks("prefetch", op, axis).prefetches.push_back({original, distance});
}

void StageSchedule::tensorize(const OperationRef& op, const AxisRef& axis,
                              const schedule::TensorIntrinsic& intrinsic) {
  formula_of("tensorize", stage(op));
  marks("tensorize", op, axis).intrinsic = intrinsic;
}

void StageSchedule::set_scope(const OperationRef& op, const std::string& scope) {
  edit(op).scope = scope.empty() ? "global" : scope;
}

void StageSchedule::compute_at(const OperationRef& op, const OperationRef& parent,
                               const AxisRef& axis) {
  formula_of("compute_at", stage(op));
  find_leaf("compute_at", stage(parent), axis);
  const auto needed = stages_behind(outputs_of(key_of(parent)));
  if (key_of(op) == key_of(parent) || !has(needed, key_of(op))) {
    refuse("compute_at", describe(stage(parent), axis), " does not need stage '", op->name,
           "': choose a loop of one of its consumers");
  }
  Stage& moved = edit(op);
  moved.is_inlined = false;
  moved.parent = key_of(parent);
  moved.parent_loops = Vars{axis->var};
}

void StageSchedule::compute_inline(const OperationRef& op) {
  const bool is_output = std::ranges::any_of(
      outputs_, [&](const TensorRef& output) { return output->op == key_of(op); });
  if (formula_of("compute_inline", stage(op)).body[0].as<Reduce>() || is_output) {
    refuse("compute_inline", "stage '", op->name, "' is ",
           is_output ? "an output: leave it at the root" : "a reduction: use compute_at");
  }
  compute_root(op);
  edit(op).is_inlined = true;
}

void StageSchedule::compute_root(const OperationRef& op) {
  Stage& moved = edit(op);
  moved.is_inlined = false;
  moved.parent = nullptr;
  moved.parent_loops.clear();
}

}  // namespace tenloom::te::graph
