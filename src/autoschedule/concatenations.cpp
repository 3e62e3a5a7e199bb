#include "autoschedule/concatenations.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;

namespace {

/// A concatenation of up to this many pieces stays whole.
constexpr int64_t kMaxPieces = 32;
/// The pieces of each map otherwise. Sixteen columns of float32 still fill a line of cache.
constexpr int64_t kPiecesPerMap = 16;

/// Where `value` chooses by `loop < boundary`, that constant boundary.
std::optional<int64_t> boundary_in(const Expr& value, const VarRef& loop) {
  const Call* choice = as_call(value, Intrinsic::kIfThenElse);
  const Binary* test = choice ? as_binary(choice->args[0], BinaryOp::kLt) : nullptr;
  return test && test->a == loop ? as_int(test->b) : std::nullopt;
}

int64_t count_pieces(const Expr& value, const VarRef& loop) {
  if (!boundary_in(value, loop)) return 1;
  const Expr& below = value.as<Call>()->args[1];
  const Expr& above = value.as<Call>()->args[2];
  return count_pieces(below, loop) + count_pieces(above, loop);
}

/// The value that a concatenation has in the iterations from `first` up to `end`.
struct Range {
  Expr value;
  int64_t first, end;
};

void add_ranges(const Range& range, const VarRef& loop, std::vector<Range>& ranges) {
  if (range.first >= range.end) return;
  const auto boundary = boundary_in(range.value, loop);
  if (!boundary || count_pieces(range.value, loop) <= kPiecesPerMap) return ranges.push_back(range);
  const Expr& below = range.value.as<Call>()->args[1];
  const Expr& above = range.value.as<Call>()->args[2];
  add_ranges({below, range.first, std::min(*boundary, range.end)}, loop, ranges);
  add_ranges({above, std::max(*boundary, range.first), range.end}, loop, ranges);
}

/// The largest choice along `loop` in `code`, or null.
Expr largest_choice(const Stmt& code, const VarRef& loop) {
  Expr largest;
  for_each<Call>(code, [&](const Call& call) {
    if (boundary_in(&call, loop) && (!largest || call.size > largest->size)) largest = &call;
  });
  return largest;
}

}  // namespace

std::vector<Nest> split_concatenation(const Nest& map) {
  if (!map.is_rectangular()) return {};
  for (const Loop& loop : map.loops) {
    const auto extent = as_int(loop.extent);
    const Expr choice = extent > kMaxPieces ? largest_choice(map.body, loop.var) : nullptr;
    if (!extent || !choice || count_pieces(choice, loop.var) <= kMaxPieces) continue;
    std::vector<Range> ranges;
    add_ranges({choice, 0, *extent}, loop.var, ranges);
    return transformed(ranges, [&](const Range& range) {
      Nest part = map;
      part.loops[map.position(loop.var)].extent = index_constant(range.end - range.first);
      const Stmt chosen = rewrite<Call>(map.body, [&](const Call& call) {
        return &call == choice.get() ? range.value : nullptr;
      });
      arith::Facts facts = part.facts();
      part.body = arith::simplify(substitute(chosen, {{loop.var, loop.var + range.first}}), facts);
      part.renew_loops(0);
      return part;
    });
  }
  return {};
}

}  // namespace tenloom::autoschedule
