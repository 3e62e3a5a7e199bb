#include "autoschedule/interleaved.h"

#include <algorithm>
#include <bit>

#include "arith/simplify.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

constexpr int64_t kFewestGroups = 8;     // In a row, for vectors across the groups to pay.
constexpr uint32_t kMaxBodySize = 2000;  // The most IR nodes in a body that is unrolled.

/// The position of the loop over a group's members: a short loop along which some access is
/// contiguous, while the innermost other loop strides over whole groups.
std::optional<size_t> member_loop(const Nest& stage) {
  std::vector<Access> accesses = reads_in(stage.body, stage);
  const Access write = accesses.emplace_back(write_in(stage.body, stage));
  const Loops loops = nontrivial(stage.loops);
  for (const Loop& loop : loops) {
    const int64_t size = as_int(loop.extent).value_or(INT64_MAX);
    if (size > kMaxShuffledStride || loops.size() < 2) continue;
    const Loop& groups = loop.var == loops.back().var ? loops[loops.size() - 2] : loops.back();
    const auto is_grouped = [&](const Access& access) {
      return access.has_stride(loop.var, 1) && access.has_stride(groups.var, size);
    };
    if (estimate(groups.extent) >= kFewestGroups &&
        (is_grouped(write) ||
         (write.has_stride(groups.var, 1) && std::ranges::any_of(accesses, is_grouped))))
      return stage.position(loop.var);
  }
  return std::nullopt;
}

/// The largest constant by which `address` divides the loop's variable, or takes its remainder.
int64_t period_of(const Loop& loop, const Expr& address) {
  return divisor_of(loop, rewrite<Binary>(address, [](const Binary& e) -> Expr {
                      return e.op == BinaryOp::kFloorMod
                                 ? make<Binary>(e.dtype, BinaryOp::kFloorDiv, e.a, e.b)
                                 : nullptr;
                    }));
}

/// The size of the groups in which the stage's last loop reads: 1 if there are none, and 0 if the
/// stage cannot be unrolled.
int64_t group_size(const Nest& stage) {
  const Loops loops = nontrivial(stage.loops);
  if (loops.empty() || !stage.guards.empty() || !stage.is_rectangular() ||
      stage.body->size > kMaxBodySize)
    return 0;
  // Addresses are used and not subscripts, since the quotient and the remainder of a fused loop
  // recombine in an address.
  int64_t size = 1;
  for (const Access& read : reads_in(stage.body, stage))
    size = std::max(size, period_of(loops.back(), read.address.to_expr()));
  return size;
}

/// Simplifies `s`, and removes the bounds checks that have become provable with the member known.
Stmt without_proven_checks(const Stmt& s, arith::Facts& facts) {
  return rewrite<Call>(arith::simplify(s, facts), [&](const Call& e) {
    const bool is_proven = e.op == Intrinsic::kCheckIndex && !e.args[0]->is_volatile &&
                           arith::can_prove(le(0, e.args[0]) & lt(e.args[0], e.args[1]), facts);
    return is_proven ? e.args[0] : nullptr;
  });
}

}  // namespace

std::optional<PeeledGroup> peel_last_group(const Nest& stage) {
  const int64_t size = group_size(stage);
  if (size < 2 || size > kMaxShuffledStride) return std::nullopt;
  const Loop last = nontrivial(stage.loops).back();
  const int64_t extent = as_int(last.extent).value_or(0);
  const int64_t rest = extent % size;
  if (rest == 0 || extent / size < kFewestGroups) return std::nullopt;
  PeeledGroup parts{stage, stage};
  parts.body.loops[stage.position(last.var)].extent = index_constant(extent - rest);
  Nest& tail = parts.tail;
  tail.name += "_tail";
  tail.loops[stage.position(last.var)].extent = index_constant(rest);
  tail.body = substitute(tail.body, {{last.var, last.var + (extent - rest)}});
  tail.renew_loops(0);
  return parts;
}

std::optional<Nest> unroll_groups(Nest stage) {
  const int64_t size = group_size(stage);
  if (size == 0) return std::nullopt;
  const Loops loops = nontrivial(stage.loops);
  // A group that is too long to shuffle gets a loop of its own, unless its size is a power of two,
  // which whole vectors fit as it is.
  const bool is_long_group = size > kMaxShuffledStride;
  if (size > 1 && !(is_long_group && std::has_single_bit(static_cast<uint64_t>(size))) &&
      arith::can_prove(eq(loops.back().extent % size, 0))) {
    split_off(stage, stage.position(loops.back().var), size);
    if (is_long_group) {
      arith::Facts facts = stage.facts();
      stage.body = without_proven_checks(stage.body, facts);
      return stage;
    }
  }
  const auto position = member_loop(stage);
  if (!position) return std::nullopt;
  const Loop members = stage.loops[*position];
  stage.loops.erase(stage.loops.begin() + static_cast<ptrdiff_t>(*position));
  arith::Facts facts = stage.facts();
  Stmts stores;
  for (const Stmt& write : statements_of(stage.body)) {
    for (int64_t i = 0; i < estimate(members.extent); ++i)
      stores.push_back(
          without_proven_checks(substitute(write, {{members.var, index_constant(i)}}), facts));
  }
  stage.body = sequence(stores);
  return stage;
}

}  // namespace tenloom::autoschedule
