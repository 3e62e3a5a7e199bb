// TVM's classic schedule, `te.create_schedule`. It keeps a record for each stage, which `lower`
// applies to the function of the graph.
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
  ir::Exprs factors;  // For a split, the outer and inner extents. The one not given is null.
};

/// The annotations of one axis's loop.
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
  /// The stage's current formula, which reads other stages by their original tensors.
  ir::OperationRef op;
  ir::Axes leaves;  // Its loops, outermost first.
  std::vector<Relation> relations;
  std::unordered_map<ir::AxisRef, Marks> marks;
  bool is_inlined = false;
  /// Unless `parent` is null, the stage is computed in that one, at the innermost of
  /// `parent_loops`. Those are the loops that splits and fusions have made of the one it was
  /// attached to.
  ir::OperationRef parent;
  ir::Vars parent_loops;
  std::string scope = "global";

  /// The spatial axes of its formula, and then those that it reduces.
  ir::Axes roots() const;
  /// Each root in terms of the leaves, and the condition that all axes are within these ranges.
  std::pair<ir::Substitution, ir::Expr> in_leaves(
      ir::FunctionRef<Range(const ir::AxisRef&)> range_of) const;
  /// Updates the axes on record after `change` has rewritten the ranges of the formula's axes.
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
  /// Whether any scheduling primitive has been applied.
  bool has_steps() const { return has_steps_; }

  // stages.cpp

  /// One of `factor`, the inner extent, and `parts`, the outer extent, is null.
  ///
  ///     for i in n   ->   for i_outer in ceil(n / factor): for i_inner in factor
  ir::Axes split(const ir::OperationRef& op, const ir::AxisRef& loop, const ir::Expr& factor,
                 const ir::Expr& parts);
  /// Fuses adjacent loops. An empty list makes a new outermost loop of one iteration.
  ///
  ///     for i in m: for j in n   ->   for i_j_fused in m * n
  ir::AxisRef fuse(const ir::OperationRef& op, ir::Axes axes);
  /// Puts `loops` in this order, in the positions that they hold. The others stay where they are.
  ///
  ///     for i: for j: for k   ->   for k: for j: for i, given (k, i)
  void reorder(const ir::OperationRef& op, const ir::Axes& loops);
  void set_mode(const ir::OperationRef& op, const ir::AxisRef& axis, ir::LoopKind mode);
  /// Binds a loop to a GPU's thread or block index. The name of `thread`'s variable is the tag.
  void bind(const ir::OperationRef& op, const ir::AxisRef& axis, const ir::AxisRef& thread);
  void pragma(const ir::OperationRef& op, const ir::AxisRef& axis, const std::string& key,
              const ir::NodeRef& value);
  void prefetch(const ir::OperationRef& op, const ir::AxisRef& axis, const ir::TensorRef& tensor,
                const ir::Expr& distance);
  void tensorize(const ir::OperationRef& op, const ir::AxisRef& axis,
                 const schedule::TensorIntrinsic& intrinsic);
  void set_scope(const ir::OperationRef& op, const std::string& scope);
  /// Computes, in each iteration of a loop of `parent`, the part of `op` that is needed there.
  ///
  ///     for i: B[i] = f(i)      ->   for i: B[i] = f(i)
  ///     for i: C[i] = g(B[i])               C[i] = g(B[i])
  void compute_at(const ir::OperationRef& op, const ir::OperationRef& parent,
                  const ir::AxisRef& axis);
  /// Replaces each read of the stage by its formula.
  ///
  ///     B[i] = f(i); C[i] = g(B[i])   ->   C[i] = g(f(i))
  void compute_inline(const ir::OperationRef& op);
  /// Undoes `compute_at` and `compute_inline`.
  void compute_root(const ir::OperationRef& op);

  // new_stages.cpp. These add a stage to the graph at once, and not at lowering.

  /// Makes `readers` read a copy of `tensor` in `scope`.
  ///
  ///     C[i] = g(A[i])   ->   A_local[i] = A[i]; C[i] = g(A_local[i])
  ir::TensorRef cache_read(const ir::TensorRef& tensor, const std::string& scope,
                           const std::vector<ir::OperationRef>& readers);
  /// Computes the stage in `scope`, and leaves a copy in its place.
  ///
  ///     C[i] = f(i)   ->   C_local[i] = f(i); C[i] = C_local[i]
  Tensors cache_write(const ir::OperationRef& op, const std::string& scope);
  /// Makes a reduction loop a spatial axis, at `position`, of a new stage of partial results.
  ///
  ///     C[i] = sum(f(i, j, k), (j, k))   ->   C_rf[j, i] = sum(f(i, j, k), k)
  ///                                           C[i] = sum(C_rf[j, i], j)
  Tensors rfactor(const ir::OperationRef& op, const ir::AxisRef& loop, int64_t position);

 private:
  /// The stages that `roots` depend on by their current formulas, and their own, producers first.
  std::vector<ir::OperationRef> stages_behind(const Tensors& roots) const;
  Stage& add(const ir::OperationRef& op);
  /// The stage of `op`, for a primitive that changes it.
  Stage& edit(const ir::OperationRef& op);
  Marks& marks(std::string_view step, const ir::OperationRef& op, const ir::AxisRef& axis);
  static ir::Axes::const_iterator find_leaf(std::string_view step, const Stage& stage,
                                            const ir::AxisRef& axis);
  static const ir::ComputeOp& formula_of(std::string_view step, const Stage& stage);
  /// Puts `relation.after` in the place of `relation.before`, whose pragmas go to the first.
  void add_relation(std::string_view step, const ir::OperationRef& op,
                    ir::Axes::const_iterator place, const Relation& relation);
  /// Moves the stages that are attached to loops of `op` to those loops' successors in `heir`.
  void pass_attachments(const ir::OperationRef& op, const ir::OperationRef& heir,
                        const std::unordered_map<ir::VarRef, ir::Axes>& successors);
  /// Gives a stage a new formula. It keeps its spatial loops, and takes the formula's reduction
  /// loops.
  void redefine(const ir::OperationRef& op, const ir::OperationRef& formula);

  Tensors outputs_;
  std::unordered_map<ir::OperationRef, ir::OperationRef> keys_;
  std::unordered_map<ir::OperationRef, Stage> stages_;
  bool has_steps_ = false;
};

}  // namespace tenloom::te::graph
