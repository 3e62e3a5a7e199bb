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

bool is_for_all(const Stmt& s) {
  const auto* scope = s.as<Allocate>();
  return scope ? scope->buffers[0]->scope == kExchange : is_barrier(s);
}

/// The variables and private buffers in which one thread may have another value than the next.
class Divergence {
 public:
  explicit Divergence(const GpuKernel& kernel) {
    for (const Loop& loop : kernel.threads) varying_.insert(loop.var);
    for (size_t known = 0; std::exchange(known, varying_.size()) != varying_.size();)
      spread(kernel.body, false);
  }

  bool varies(const NodeRef& code) const {
    return std::ranges::any_of(free_items(code),
                               [this](const NodeRef& item) { return varying_.contains(item); });
  }

 private:
  void spread(const Stmt& s, bool has_diverged) {
    bool differs = has_diverged;
    Stmts parts;
    for_each_child(*s, [&](const Node& child) {
      if (StmtNode::includes(child)) parts.push_back(downcast<StmtNode>(NodeRef(&child)));
      if (ExprNode::includes(child)) differs |= varies(&child);
    });
    const auto* local = s.as<Bind>();
    if (local && differs) varying_.insert(local->var);
    for (const Stmt& part : parts) spread(part, local ? has_diverged : differs);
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
    const Expr bound = s.as<For>()     ? s.as<For>()->extent
                       : s.as<While>() ? s.as<While>()->condition
                                       : nullptr;
    if (!bound || !divergence.varies(bound)) return;
    for_each<Call>(s, [&](const Call& e) {
      if (device_op_of(e) == DeviceOp::kShuffleDown)
        fail(ErrorKind::kSchedule, "threads meet in a reduction inside a loop whose bound, ", bound,
             ", differs between them");
    });
  });
}

/// Whether each element of the buffer has one thread to itself.
bool is_separated(const GpuKernel& kernel, const Stmt& s, const BufferRef& buffer) {
  arith::Facts facts;
  facts.assume_ranges(kernel.blocks);
  const Loops threads = kernel.busy_threads();
  return arith::separating_loops(arith::accesses_in(wrap(threads, s), buffer), vars_of(threads),
                                 facts)
             .size() == threads.size();
}

/// The buffers, of those that matter, that some code reads and writes.
struct Touches {
  BufferSet reads, writes;

  static bool meet(const BufferSet& a, const BufferSet& b) {
    return std::ranges::any_of(a, [&](const BufferRef& buffer) { return b.contains(buffer); });
  }
  bool passes_values(const Touches& other) const {
    return meet(reads, other.writes) || meet(writes, other.reads);
  }
  bool conflicts(const Touches& other) const {
    return passes_values(other) || meet(writes, other.writes);
  }
  void add(const Touches& other) {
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

  /// `pending` is what has been touched since the last barrier.
  Stmt stmt(const Stmt& s, Touches& pending) {
    if (const auto* steps = s.as<Seq>())
      return sequence(
          transformed(steps->seq, [&](const Stmt& part) { return stmt(part, pending); }));
    if (const auto* scope = s.as<Allocate>())
      return make<Allocate>(scope->buffers, stmt(scope->body, pending));
    if (is_barrier(s)) pending = {};
    const Touches own = touches(s);
    const bool waits = pending.conflicts(own);
    if (waits) pending = {};
    Touches after = own;
    const Stmt result = own.writes.empty() ? s : inside(s, after);
    pending.add(after);
    return waits ? sequence({barrier(), result}) : result;
  }

 private:
  Touches touches(const NodeRef& code) const {
    const auto those_of = [this](const Buffers& buffers) {
      BufferSet set;
      for (const BufferRef& buffer : buffers) {
        if (buffer->scope == kShared || kernel_.messages.contains(buffer)) set.insert(buffer);
      }
      return set;
    };
    return {those_of(buffers_read(code)), those_of(buffers_written(code))};
  }

  /// `after` comes as all that `s` touches, and is left as what follows its last barrier.
  Stmt inside(const Stmt& s, Touches& after) {
    if (const auto* branch = s.as<If>()) {
      Touches pending;
      const Stmt then_case = stmt(branch->then_case, pending);
      const Stmt else_case = branch->else_case ? stmt(branch->else_case, pending) : nullptr;
      if (!needs_all(sequence({then_case, else_case}))) return s;
      after = std::move(pending);
      return sequence({guarded(branch->condition, then_case),
                       else_case ? guarded(logical_not(branch->condition), else_case) : nullptr});
    }
    if (const auto* local = s.as<Bind>()) {
      Touches pending = keeps_to_itself(s, after) ? Touches{} : touches(local->value);
      const Stmt body = stmt(local->body, pending);
      if (needs_all(body)) after = std::move(pending);
      return make<Bind>(local->var, local->value, body);
    }
    if (const auto* write = s.as<Store>(); write && reads_elsewhere(*write)) {
      const VarRef value = make_var("value", write->value->dtype);
      return inside(make<Bind>(value, write->value, store(write->buffer, write->indices, value)),
                    after);
    }
    const auto* loop = s.as<For>();
    if (!loop && !s.as<While>()) return s;
    const Expr& bound = loop ? loop->extent : s.as<While>()->condition;
    Touches pending = touches(bound);
    Stmt body = stmt(loop ? loop->body : s.as<While>()->body, pending);
    if (!is_int(bound, 1) && pending.passes_values(after) && !keeps_to_itself(s, after)) {
      body = sequence({body, barrier()});
      pending = {};
    }
    if (!needs_all(body)) return s;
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

  static bool reads_elsewhere(const Store& write) {
    bool found = false;
    for_each<Load>(write.value, [&](const Load& read) {
      found |= read.buffer == write.buffer && !same(read.indices, write.indices);
    });
    return found;
  }

  bool keeps_to_itself(const Stmt& s, const Touches& touched) const {
    return std::ranges::all_of(
        touched.writes, [&](const BufferRef& buffer) { return is_separated(kernel_, s, buffer); });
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

bool needs_all(const Stmt& s) {
  bool found = false;
  for_each<StmtNode>(s, [&](const StmtNode& part) { found |= is_for_all(&part); });
  return found;
}

Stmt guarded(const Expr& condition, const Stmt& body) {
  if (!needs_all(body)) return if_then(condition, body);
  if (is_for_all(body)) return body;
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

void insert_barriers(GpuKernel& kernel) {
  std::erase_if(kernel.messages,
                [&](const BufferRef& buffer) { return is_separated(kernel, kernel.body, buffer); });
  if (kernel.busy_threads().empty()) return;
  Touches pending;
  kernel.body = Synchronizer(kernel).stmt(kernel.body, pending);
}

}  // namespace tenloom::lower
