// The strategies for a GPU. Each writes bound loops. Lowering finds the barriers that they need,
// unless their threads cooperate.
#pragma once

#include "autoschedule/autoschedule.h"
#include "graph/grouping.h"
#include "ir/target.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

/// A kernel for each stage, or for a chain of them.
ir::Stmt schedule_for_gpu(const graph::Run& run, const Machine& machine, const ir::Gpu& gpu,
                          Notes* notes);

/// For any code. Its outermost independent loops go to the threads, unless somebody has bound some.
ir::Stmt bind_outer_loops(const ir::Stmt& code, const ir::Gpu& gpu);

// What follows is for the strategies themselves.

int64_t block_size(const ir::Gpu& gpu);

/// A loop whose body is the code of each thread, barriers and all.
ir::Loop cooperating_threads(int64_t count, int64_t resident_blocks);

ir::Loop unrolled(const std::string& name, int64_t count);

/// Several loops as one, which is taken in runs of `width`.
class Runs {
 public:
  Runs(ir::Loops loops, int64_t width);
  /// Runs of a vector if those divide the last loop and there are at least `fewest`, or else of
  /// one.
  static Runs of_vectors(const ir::Loops& loops, const ir::NodeRef& code, int64_t fewest);

  const ir::Expr& count() const { return count_; }
  ir::Loop new_lane() const;
  /// Gives the loops their values. With `clamps`, a point past the end becomes the last.
  void add_point(ir::Substitution& point, const ir::Expr& run, const ir::Expr& lane,
                 bool clamps = false) const;
  ir::Expr has_point(const ir::Expr& run, const ir::Expr& lane) const;
  /// `body` at each point of a run, if there is such a run.
  ir::Stmt at(const ir::Expr& run, const ir::Stmt& body) const;

 private:
  ir::Loops loops_;
  int64_t width_;
  bool divides_ = false;
  ir::Expr points_;
  ir::Expr count_;
};

/// `body` at each point of `loops`, in a kernel of its own.
ir::Stmt on_threads(const ir::Loops& loops, const ir::Stmt& body, const ir::Gpu& gpu,
                    bool in_vectors);

/// Whether threads may share its steps in any order.
bool is_order_free(const schedule::Nest& stage);

/// All the code of a stage for one of its outputs, in one thread.
ir::Stmt one_output(const schedule::Nest& stage);

/// The steps of one output of an order-free stage, shared by `threads`. With `parts`, only one
/// part.
ir::Stmt shared_steps(const schedule::Nest& stage, const ir::Loop& threads,
                      const ir::Loop* parts = nullptr);

ir::Stmt gpu_reduction(const schedule::Nest& stage, const ir::Gpu& gpu, Notes* notes);

/// Null unless the code is loops around one step whose place comes from data, and is worth a thread
/// for each point.
ir::Stmt gpu_scatter(const ir::Stmt& code, const ir::Gpu& gpu);

/// Makes `group` the longest chain that ends in its stage and keeps to the same leading axes, with
/// a block for each row. Null if no such chain is worth it.
ir::Stmt gpu_rows(graph::Group& group, const ir::Gpu& gpu, Notes* notes);

}  // namespace tenloom::autoschedule
