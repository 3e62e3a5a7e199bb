// Inserts the barriers that a kernel's threads need, and keeps them out of divergent code.
#include <algorithm>

#include "arith/dependence.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/device_calls.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "lower/gpu/kernel.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

Stmt barrier() { return device_statement(DeviceOp::kBarrier); }

bool is_collective(const Stmt& s) {
  const auto* scope = s.as<Allocate>();
  return scope ? scope->buffers[0]->scope == kExchange : is_barrier(s);
}

/// Divergence analysis: finds the variables and private buffers whose values may differ between the
/// threads of a block.
class Divergence {
 public:
  explicit Divergence(const GpuKernel& kernel) {
    for (const Loop& loop : kernel.threads) varying_.insert(loop.var);
    // Iterate to a fixed point.
    size_t known = 0;
    while (known != varying_.size()) {
      known = varying_.size();
      propagate(kernel.body, false);
    }
  }

  bool varies(const NodeRef& code) const {
    return std::ranges::any_of(free_items(code),
                               [this](const NodeRef& item) { return varying_.contains(item); });
  }

 private:
  /// Marks what `s` defines or writes from varying values. `has_diverged` says that `s` is under
  /// control flow that differs between threads.
  void propagate(const Stmt& s, bool has_diverged) {
    bool differs = has_diverged;
    Stmts parts;
    for_each_child(*s, [&](const Node& child) {
      if (StmtNode::includes(child)) parts.push_back(downcast<StmtNode>(NodeRef(&child)));
      if (ExprNode::includes(child)) differs |= varies(&child);
    });
    const auto* local = s.as<Bind>();
    if (local && differs) varying_.insert(local->var);
    for (const Stmt& part : parts) propagate(part, local ? has_diverged : differs);
    if (!parts.empty() || !differs) return;
    for (const BufferRef& buffer : buffers_written(s)) {
      if (buffer->scope == kPrivate) varying_.insert(buffer);
    }
  }

  std::unordered_set<NodeRef> varying_;
};

void refuse_divergent_shuffles(const Stmt& body, const Divergence& divergence) {
  for_each<StmtNode>(body, [&](const StmtNode& node) {
    const Stmt s = &node;
    Expr bound;
    if (const auto* loop = s.as<For>()) bound = loop->extent;
    if (const auto* loop = s.as<While>()) bound = loop->condition;
    if (!bound || !divergence.varies(bound)) return;
    for_each<Call>(s, [&](const Call& e) {
      if (device_op_of(e) == DeviceOp::kShuffleDown)
        fail(ErrorKind::kSchedule, "threads meet in a reduction inside a loop whose bound, ", bound,
             ", differs between them");
    });
  });
}

/// Whether `s` provably accesses each element of the buffer from only one thread of a block.
bool is_partitioned_by_thread(const GpuKernel& kernel, const Stmt& s, const BufferRef& buffer) {
  arith::Facts facts;
  facts.assume_ranges(kernel.blocks);
  const Loops threads = kernel.nontrivial_threads();
  return arith::separating_loops(arith::accesses_in(wrap(threads, s), buffer), vars_of(threads),
                                 facts)
             .size() == threads.size();
}

/// The buffers that some code reads and writes, among those that threads share.
struct AccessSets {
  BufferSet reads, writes;

  static bool intersect(const BufferSet& a, const BufferSet& b) {
    return std::ranges::any_of(a, [&](const BufferRef& buffer) { return b.contains(buffer); });
  }
  bool has_read_write_hazard(const AccessSets& other) const {
    return intersect(reads, other.writes) || intersect(writes, other.reads);
  }
  bool conflicts(const AccessSets& other) const {
    return has_read_write_hazard(other) || intersect(writes, other.writes);
  }
  void add(const AccessSets& other) {
    reads.insert(other.reads.begin(), other.reads.end());
    writes.insert(other.writes.begin(), other.writes.end());
  }
};

/// Puts each barrier as far out as it can go.
class Synchronizer {
 public:
  explicit Synchronizer(const GpuKernel& kernel) : kernel_(kernel), divergence_(kernel) {
    refuse_divergent_shuffles(kernel.body, divergence_);
  }

  /// `s` with its barriers. `pending` holds the accesses since the last barrier, and is updated.
  Stmt stmt(const Stmt& s, AccessSets& pending) {
    if (const auto* steps = s.as<Seq>())
      return sequence(
          transformed(steps->seq, [&](const Stmt& part) { return stmt(part, pending); }));
    if (const auto* scope = s.as<Allocate>())
      return make<Allocate>(scope->buffers, stmt(scope->body, pending));
    if (is_barrier(s)) pending = {};
    const AccessSets own = shared_accesses(s);
    const bool needs_barrier = pending.conflicts(own);
    if (needs_barrier) pending = {};
    AccessSets after = own;
    const Stmt result = own.writes.empty() ? s : with_inner_barriers(s, after);
    pending.add(after);
    return needs_barrier ? sequence({barrier(), result}) : result;
  }

 private:
  AccessSets shared_accesses(const NodeRef& code) const {
    const auto shared_among = [this](const Buffers& buffers) {
      BufferSet set;
      for (const BufferRef& buffer : buffers) {
        if (buffer->scope == kShared || kernel_.shared_globals.contains(buffer)) set.insert(buffer);
      }
      return set;
    };
    return {shared_among(buffers_read(code)), shared_among(buffers_written(code))};
  }

  /// `s` with the barriers that it needs inside itself. On entry, `after` holds all the accesses of
  /// `s`. On return, it holds those that follow its last barrier.
  Stmt with_inner_barriers(const Stmt& s, AccessSets& after) {
    if (const auto* branch = s.as<If>()) {
      AccessSets pending;
      const Stmt then_case = stmt(branch->then_case, pending);
      const Stmt else_case = branch->else_case ? stmt(branch->else_case, pending) : nullptr;
      if (!has_collective(sequence({then_case, else_case}))) return s;
      after = std::move(pending);
      return guarded(branch->condition, then_case, else_case);
    }
    if (const auto* local = s.as<Bind>()) {
      AccessSets pending =
          writes_are_partitioned(s, after) ? AccessSets{} : shared_accesses(local->value);
      const Stmt body = stmt(local->body, pending);
      if (has_collective(body)) after = std::move(pending);
      return make<Bind>(local->var, local->value, body);
    }
    // A store that reads another element of its buffer may need a barrier between the two accesses.
    if (const auto* write = s.as<Store>(); write && reads_another_element(*write)) {
      const VarRef value = make_var("value", write->value->dtype);
      return with_inner_barriers(
          make<Bind>(value, write->value, store(write->buffer, write->indices, value)), after);
    }
    const auto* loop = s.as<For>();
    if (!loop && !s.as<While>()) return s;
    const Expr& bound = loop ? loop->extent : s.as<While>()->condition;
    AccessSets pending = shared_accesses(bound);
    Stmt body = stmt(loop ? loop->body : s.as<While>()->body, pending);
    // The end of one iteration may conflict with the start of the next.
    if (!is_int(bound, 1) && pending.has_read_write_hazard(after) &&
        !writes_are_partitioned(s, after)) {
      body = sequence({body, barrier()});
      pending = {};
    }
    if (!has_collective(body)) return s;
    if (divergence_.varies(bound)) {
      if (std::ranges::none_of(after.writes,
                               [](const BufferRef& b) { return b->scope == kShared; }))
        return s;
      fail(ErrorKind::kSchedule, "threads meet in shared memory inside a loop whose bound, ", bound,
           ", differs between them");
    }
    after = std::move(pending);
    return loop ? Stmt(with(*loop, [&](For& f) { f.body = body; }))
                : Stmt(make<While>(bound, body));
  }

  static bool reads_another_element(const Store& write) {
    bool found = false;
    for_each<Load>(write.value, [&](const Load& read) {
      found |= read.buffer == write.buffer && !same(read.indices, write.indices);
    });
    return found;
  }

  bool writes_are_partitioned(const Stmt& s, const AccessSets& touched) const {
    return std::ranges::all_of(touched.writes, [&](const BufferRef& buffer) {
      return is_partitioned_by_thread(kernel_, s, buffer);
    });
  }

  const GpuKernel& kernel_;
  Divergence divergence_;
};

}  // namespace

bool is_barrier(const Stmt& s) {
  const Call* out =
      s.as<Evaluate>() ? as_call(s.as<Evaluate>()->value, Intrinsic::kCallExtern) : nullptr;
  return out && device_op_of(*out) == DeviceOp::kBarrier;
}

bool has_collective(const Stmt& s) {
  bool found = false;
  for_each<StmtNode>(s, [&](const StmtNode& part) { found |= is_collective(&part); });
  return found;
}

Stmt guarded(const Expr& condition, const Stmt& body) {
  if (!has_collective(body)) return if_then(condition, body);
  if (is_collective(body)) return body;
  if (condition->is_volatile) {
    const VarRef holds = make_var("holds", kBool);
    return make<Bind>(holds, condition, guarded(holds, body));
  }
  if (const auto* local = body.as<Bind>())
    return make<Bind>(local->var, if_then_else(condition, local->value, 0),
                      guarded(condition, local->body));
  if (body.as<While>() || (body.as<For>() && body.as<For>()->extent->is_volatile)) {
    fail(ErrorKind::kSchedule,
         "threads meet in a loop whose bound is read from memory, under the condition ", condition,
         ": make the bound loops divide evenly");
  }
  return downcast<StmtNode>(map_children(body, [&](const NodeRef& child) -> NodeRef {
    return child.as<StmtNode>() ? guarded(condition, downcast<StmtNode>(child)) : child;
  }));
}

Stmt guarded(const Expr& condition, const Stmt& then_case, const Stmt& else_case) {
  return sequence({guarded(condition, then_case),
                   else_case ? guarded(logical_not(condition), else_case) : nullptr});
}

void insert_barriers(GpuKernel& kernel) {
  std::erase_if(kernel.shared_globals, [&](const BufferRef& buffer) {
    return is_partitioned_by_thread(kernel, kernel.body, buffer);
  });
  if (kernel.nontrivial_threads().empty()) return;
  AccessSets pending;
  kernel.body = Synchronizer(kernel).stmt(kernel.body, pending);
}

}  // namespace tenloom::lower
