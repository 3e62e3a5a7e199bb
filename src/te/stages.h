// The classic schedule: a record for each stage, which `lower` applies to the function of the
// graph.
#pragma once

#include <optional>
#include <unordered_map>

#include "schedule/intrinsic.h"
#include "te/exact.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

/// A split of one axis into two, or a fusion of several into one.
struct Relation {
  ir::Axes before;
  ir::Axes after;
  ir::Exprs factors;  // Of a split: the extents, with null for the one that follows from the other.
};

/// What is to be done with the loop of an axis.
struct Marks {
  struct Prefetch {
    ir::TensorRef tensor;
    ir::Expr distance;
  };

  ir::LoopKind mode = ir::LoopKind::kSerial;
  ir::AxisRef thread;
  ir::Attributes pragmas;
  std::vector<Prefetch> prefetches;
  std::optional<schedule::TensorIntrinsic> intrinsic;
};

struct Stage {
  /// Its present formula, which reads other stages by their original tensors.
  ir::OperationRef op;
  ir::Axes leaves;  // Its loops, outermost first.
  std::vector<Relation> relations;
  std::unordered_map<ir::AxisRef, Marks> marks;
  bool is_inlined = false;
  /// Unless null, it is computed in that stage, at the innermost of `parent_loops`. Those are what
  /// has come of the loop that it was attached to.
  ir::OperationRef parent;
  ir::Vars parent_loops;
  std::string scope = "global";

  /// The spatial axes of its formula, and then those that it reduces.
  ir::Axes roots() const;
  /// Each root in terms of the leaves, and the condition that all axes are within these ranges.
  std::pair<ir::Substitution, ir::Expr> in_leaves(
      ir::FunctionRef<Range(const ir::AxisRef&)> range_of) const;
  /// For a new formula, in which `change` has rewritten the ranges: rewrites those of the loops.
  void restate_ranges(ir::FunctionRef<ir::AxisRef(const ir::AxisRef&)> change);
};

/// Stages are named by their original operations, or by any formula that they have had. Loops are
/// named by any axis that has their variable.
class StageSchedule {
 public:
  explicit StageSchedule(const std::vector<ir::OperationRef>& outputs);

  /// The original operation of a stage. Throws if there is none.
  const ir::OperationRef& key_of(const ir::OperationRef& op) const;
  const Stage& stage(const ir::OperationRef& op) const { return stages_.at(key_of(op)); }
  const Tensors& outputs() const { return outputs_; }
  /// The original operations, producers first.
  std::vector<ir::OperationRef> order() const;
  bool has_steps() const { return has_steps_; }

  // stages.cpp

  /// One of `factor`, the inner extent, and `parts`, the outer, is null.
  ir::Axes split(const ir::OperationRef& op, const ir::AxisRef& loop, const ir::Expr& factor,
                 const ir::Expr& parts);
  /// No axes at all make a new loop of one iteration.
  ir::AxisRef fuse(const ir::OperationRef& op, ir::Axes axes);
  void reorder(const ir::OperationRef& op, const ir::Axes& loops);
  void set_mode(const ir::OperationRef& op, const ir::AxisRef& axis, ir::LoopKind mode);
  /// The name of the variable of `thread` is its tag.
  void bind(const ir::OperationRef& op, const ir::AxisRef& axis, const ir::AxisRef& thread);
  void pragma(const ir::OperationRef& op, const ir::AxisRef& axis, const std::string& key,
              const ir::NodeRef& value);
  void prefetch(const ir::OperationRef& op, const ir::AxisRef& axis, const ir::TensorRef& tensor,
                const ir::Expr& distance);
  void tensorize(const ir::OperationRef& op, const ir::AxisRef& axis,
                 const schedule::TensorIntrinsic& intrinsic);
  void set_scope(const ir::OperationRef& op, const std::string& scope);
  void compute_at(const ir::OperationRef& op, const ir::OperationRef& parent,
                  const ir::AxisRef& axis);
  void compute_inline(const ir::OperationRef& op);
  void compute_root(const ir::OperationRef& op);

  // new_stages.cpp. These change the graph at once.

  ir::TensorRef cache_read(const ir::TensorRef& tensor, const std::string& scope,
                           const std::vector<ir::OperationRef>& readers);
  Tensors cache_write(const ir::OperationRef& op, const std::string& scope);
  Tensors rfactor(const ir::OperationRef& op, const ir::AxisRef& loop, int64_t position);

 private:
  Stage& add(const ir::OperationRef& op);
  /// For a step that changes it.
  Stage& edit(const ir::OperationRef& op);
  Marks& marks(std::string_view step, const ir::OperationRef& op, const ir::AxisRef& axis);
  static ir::Axes::const_iterator find_leaf(std::string_view step, const Stage& stage,
                                            const ir::AxisRef& axis);
  static const ir::ComputeOp& formula_of(std::string_view step, const Stage& stage);
  /// Puts `relation.after` in the place of `relation.before`, whose pragmas go to the first.
  void add_relation(std::string_view step, const ir::OperationRef& op,
                    ir::Axes::const_iterator place, const Relation& relation);
  /// What is attached to one of these loops of `op` goes to its successors, which are `heir`'s.
  void pass_attachments(const ir::OperationRef& op, const ir::OperationRef& heir,
                        const std::unordered_map<ir::VarRef, ir::Axes>& successors);
  /// The stage keeps its spatial loops, and its reduction becomes that of `formula`.
  void redefine(const ir::OperationRef& op, const ir::OperationRef& formula);

  Tensors outputs_;
  std::unordered_map<ir::OperationRef, ir::OperationRef> keys_;
  std::unordered_map<ir::OperationRef, Stage> stages_;
  bool has_steps_ = false;
};

}  // namespace tenloom::te::graph
