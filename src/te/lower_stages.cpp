// Converts the graph of a stage schedule to blocks, and replays each stage's record on its loops.
#include "te/lower_stages.h"

#include <algorithm>
#include <unordered_set>

#include "arith/simplify.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/index.h"
#include "schedule/schedule.h"
#include "te/create_prim_func.h"
#include "te/cuts.h"

namespace tenloom::te::graph {

using namespace ir;
using schedule::refuse;

namespace {

/// The graph that the stages' current formulas make, with each reading the others' current outputs.
class Graph {
 public:
  Graph(const StageSchedule& s, const std::vector<NodeRef>& params) : s_(s) {
    const std::vector<OperationRef> order = s.order();
    // A parameter must be computed whole, at the root. If its stage is inlined or attached, it gets
    // a second copy for that, and so do the inlined or attached stages that the copy reads.
    for (const NodeRef& param : params) {
      if (const auto* tensor = param.as<SymbolicTensor>(); tensor && is_staged(tensor->op))
        needs_whole(s.key_of(tensor->op));
    }
    for (auto op = order.rbegin(); op != order.rend(); ++op) {
      if (!whole_.contains(*op)) continue;
      for (const TensorRef& input : inputs_of(*s.stage(*op).op)) needs_whole(input->op);
    }
    for (const OperationRef& op : order) {
      const OperationRef& formula = s.stage(op).op;
      // The empty edit makes a distinct operation, even if nothing in the formula has changed.
      if (whole_.contains(op))
        whole_[op] = with(*rebuilt(formula, true).as<ComputeOp>(), [](ComputeOp&) {});
      placed[op] = rebuilt(formula, false);
    }
  }

  NodeRef parameter(const NodeRef& param) const {
    const auto* tensor = param.as<SymbolicTensor>();
    return tensor && is_staged(tensor->op) ? resolved(*tensor, true) : param;
  }

  std::unordered_map<OperationRef, OperationRef> placed;  // Each stage's operation, by its key.

 private:
  bool is_staged(const OperationRef& op) const { return !op.as<PlaceholderOp>(); }

  void needs_whole(const OperationRef& op) {
    if (s_.stage(op).is_inlined || s_.stage(op).parent) whole_.try_emplace(op);
  }

  TensorRef resolved(const SymbolicTensor& tensor, bool is_whole) const {
    const OperationRef& key = s_.key_of(tensor.op);
    const OperationRef& op = is_whole && whole_.contains(key) ? whole_.at(key) : placed.at(key);
    return op == tensor.op ? &tensor : outputs_of(op)[tensor.value_index];
  }

  OperationRef rebuilt(const OperationRef& formula, bool is_whole) {
    return rewiring_.of(formula, [&](const TensorRef& t) { return resolved(*t, is_whole); });
  }

  const StageSchedule& s_;
  Rewiring rewiring_;
  std::unordered_map<OperationRef, OperationRef> whole_;  // The copies that stay at the root.
};

class Lowering {
 public:
  Lowering(const StageSchedule& stages, const std::vector<NodeRef>& params, std::string name)
      : stages_(stages),
        graph_(stages, params),
        converted_(
            convert(transformed(params, [this](const NodeRef& p) { return graph_.parameter(p); }),
                    std::move(name))),
        s_(converted_.func) {
    for (const auto& [user, value] : converted_.scalars) {
      if (value.as<Cast>())
        twins_.pair(downcast<Var>(user), downcast<Var>(value.as<Cast>()->value));
    }
    order_ = stages.order();
    std::erase_if(order_, [this](const OperationRef& op) {
      return !block_of(op) && !converted_.time_loops.contains(graph_.placed[op]);
    });
  }

  /// Inlines, attaches and rearranges the stages. Consumers go first, so that a producer's extents
  /// are known before its own splits.
  void build_loops() {
    for (const OperationRef& op : order_) {
      if (stages_.stage(op).is_inlined) inline_stage(op);
    }
    std::unordered_set<OperationRef> parents;
    for (const OperationRef& op : order_) parents.insert(stages_.stage(op).parent);
    for (auto op = order_.rbegin(); op != order_.rend(); ++op) {
      const Stage& stage = stages_.stage(*op);
      // Each primitive searches the whole function, so skipping unscheduled stages keeps a large
      // graph from taking quadratic time.
      const bool is_untouched = !stage.parent && !parents.contains(*op) &&
                                stage.relations.empty() && stage.marks.empty() &&
                                stage.leaves == stage.roots();
      if (stage.is_inlined || is_untouched) continue;
      attach(*op);
      rearrange(*op);
    }
  }

  PrimFuncRef finish() {
    if (!stages_.has_steps()) return converted_.func;
    for_each_mark([&](const VarRef& loop, const Marks& marks) {
      for (const auto& [tensor, distance] : marks.prefetches) {
        const auto buffers = converted_.buffers.find(graph_.placed[tensor->op]);
        if (buffers != converted_.buffers.end())
          s_.prefetch(loop, buffers->second[tensor->value_index], twins_.to_index(distance));
      }
    });
    for_each_mark([&](const VarRef& loop, const Marks& marks) {
      if (marks.intrinsic) s_.tensorize(loop, *marks.intrinsic);
    });
    for (const OperationRef& op : order_) {
      const std::string& scope = stages_.stage(op).scope;
      for (const BufferRef& buffer : converted_.buffers[graph_.placed[op]]) {
        if (scope != buffer->scope && !s_.path_to_allocation(buffer).empty())
          s_.set_scope(buffer, scope);
      }
    }
    s_.annotate("root", std::string(kScheduled), bool_constant(true));
    return s_.function();
  }

  AxisRanges ranges() {
    for (const OperationRef& op : stages_.order()) {
      if (loops_.contains(op)) continue;
      for (const AxisRef& axis : stages_.stage(op).roots())
        ranges_.emplace_back(axis, Range{axis->min, axis->extent});
    }
    return transformed(ranges_, [this](const auto& entry) {
      const auto& [min, extent] = entry.second;
      return std::pair(entry.first, Range{twins_.to_user(min), twins_.to_user(extent)});
    });
  }

 private:
  const std::string* block_of(const OperationRef& op) {
    const auto found = converted_.blocks.find(graph_.placed[op]);
    return found == converted_.blocks.end() ? nullptr : &found->second;
  }

  void inline_stage(const OperationRef& op) {
    std::vector<std::string> blocks{*block_of(op)};
    if (outputs_of(op).size() > 1) blocks = s_.separate_stores(blocks[0]);
    for (const std::string& block : blocks) s_.compute_inline(block);
  }

  void attach(const OperationRef& op) {
    const Stage& stage = stages_.stage(op);
    if (!stage.parent || !has(order_, stage.parent)) return;
    const Stage& parent = stages_.stage(stage.parent);
    if (parent.is_inlined) {
      refuse("compute_at", "stage '", stage.op->name, "' is attached to a loop of stage '",
             parent.op->name, "', which has since been inlined: attach it again");
    }
    const auto innermost =
        std::find_if(parent.leaves.rbegin(), parent.leaves.rend(),
                     [&](const AxisRef& leaf) { return has(stage.parent_loops, leaf->var); });
    s_.compute_at(*block_of(op), loops_[stage.parent][*innermost], true,
                  is_shared_scope(stage.scope));
  }

  void rearrange(const OperationRef& op) {
    const Stage& stage = stages_.stage(op);
    auto& loops = loops_[op];
    const auto note = [&](const AxisRef& axis, const VarRef& loop, const Expr& min) {
      loops[axis] = loop;
      ranges_.emplace_back(axis, Range{min, s_.extent(loop)});
    };
    const Axes roots = stage.roots();
    if (const std::string* block = block_of(op)) {
      // The innermost loops around the block are its own, one for each root axis.
      Vars root_loops = s_.loops_around(*block);
      root_loops.erase(root_loops.begin(), root_loops.end() - std::ssize(roots));
      for (size_t d = 0; d < roots.size(); ++d) {
        const Expr first =
            substitute(s_.find_block(*block)->bindings[d], {{root_loops[d], index_constant(0)}});
        note(roots[d], root_loops[d], is_int(first, 0) ? roots[d]->min : first);
      }
    } else {
      note(roots[0], converted_.time_loops[graph_.placed[op]], roots[0]->min);
    }
    Vars nest = transformed(roots, [&](const AxisRef& root) { return loops[root]; });
    for (const Relation& relation : stage.relations) {
      const Vars made = apply(
          relation, transformed(relation.before, [&](const AxisRef& axis) { return loops[axis]; }),
          op, nest);
      for (size_t i = 0; i < made.size(); ++i) note(relation.after[i], made[i], index_constant(0));
    }
    s_.reorder(transformed(stage.leaves, [&](const AxisRef& leaf) { return loops[leaf]; }));
    for (const AxisRef& leaf : stage.leaves) {
      twins_.pair(leaf->var, loops[leaf]);
      const auto marks = stage.marks.find(leaf);
      if (marks != stage.marks.end()) mark(loops[leaf], marks->second);
    }
  }

  /// Applies a split or a fusion to the loops `before`, and returns the new loops. `nest` is the
  /// stage's own loops, outermost first, and is kept up to date.
  Vars apply(const Relation& relation, const Vars& before, const OperationRef& op, Vars& nest) {
    Vars made;
    if (before.empty()) {
      made = {s_.add_unit_loop(nest.empty() ? schedule::Place(*block_of(op)) : nest[0])};
      nest.insert(nest.begin(), made[0]);
      return made;
    }
    if (relation.factors.empty()) {
      // Reorders are not recorded, so the loops are first made adjacent, as they were when fused.
      nest = with_adjacent(nest, before);
      s_.reorder(nest);
      made = {s_.fuse(before, relation.after[0]->var->name)};
    } else {
      const Exprs factors = transformed(
          relation.factors, [this](const Expr& f) { return f ? twins_.to_index(f) : nullptr; });
      made = s_.split(before[0], factors, transformed(relation.after, [](const AxisRef& axis) {
                        return axis->var->name;
                      }));
    }
    const auto place = std::ranges::find(nest, before[0]);
    nest.insert(nest.erase(place, place + std::ssize(before)), made.begin(), made.end());
    return made;
  }

  /// `nest` with the loops of `group` side by side, in their order, where the innermost one was.
  static Vars with_adjacent(Vars nest, const Vars& group) {
    const auto is_other = [&](const VarRef& loop) { return !has(group, loop); };
    const auto group_end = std::find_if_not(nest.rbegin(), nest.rend(), is_other).base();
    const auto group_begin = std::stable_partition(nest.begin(), group_end, is_other);
    std::ranges::copy(group, group_begin);
    return nest;
  }

  void mark(const VarRef& loop, const Marks& marks) {
    if (marks.thread) {
      s_.bind(loop, marks.thread->var->name);
    } else if (marks.mode != LoopKind::kSerial) {
      s_.set_mode(loop, marks.mode);
    }
    for (const auto& pragma : marks.pragmas) s_.annotate(loop, pragma->key, pragma->value);
  }

  void for_each_mark(FunctionRef<void(const VarRef&, const Marks&)> use) {
    for (const OperationRef& op : order_) {
      const Stage& stage = stages_.stage(op);
      for (const AxisRef& leaf : stage.leaves) {
        if (!stage.is_inlined && stage.marks.contains(leaf))
          use(loops_[op][leaf], stage.marks.at(leaf));
      }
    }
  }

  const StageSchedule& stages_;
  Graph graph_;
  Conversion converted_;
  schedule::Schedule s_;
  Twins twins_;
  std::vector<OperationRef> order_;
  std::unordered_map<OperationRef, std::unordered_map<AxisRef, VarRef>> loops_;
  AxisRanges ranges_;
};

}  // namespace

PrimFuncRef lower(const StageSchedule& schedule, const std::vector<NodeRef>& params,
                  std::string name) {
  Lowering lowering(schedule, params, std::move(name));
  if (schedule.has_steps()) lowering.build_loops();
  return lowering.finish();
}

std::vector<NodeRef> natural_parameters(const StageSchedule& schedule) {
  std::vector<NodeRef> params(schedule.outputs().begin(), schedule.outputs().end());
  std::unordered_set<NodeRef> known;
  const std::vector<OperationRef> order = schedule.order();
  for (const OperationRef& op : order) {
    if (!op.as<ScanOp>()) continue;
    for (const TensorRef& state : op.as<ScanOp>()->state) known.insert(state->op);
  }
  for (const TensorRef& output : schedule.outputs()) known.insert(output->op);
  const auto add_scalars = [&](const NodeRef& root) {
    for (const NodeRef& item : free_items(root)) {
      if (item.as<Var>() && known.insert(item).second) params.push_back(item);
    }
  };
  for (const OperationRef& op : order) {
    if (op.as<PlaceholderOp>() && !known.contains(op)) params.emplace_back(outputs_of(op)[0]);
    add_scalars(schedule.stage(op).op);
  }
  return params;
}

AxisRanges infer_bounds(const StageSchedule& schedule) {
  Lowering lowering(schedule, natural_parameters(schedule), "main");
  lowering.build_loops();
  return lowering.ranges();
}

}  // namespace tenloom::te::graph
