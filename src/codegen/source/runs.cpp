#include "codegen/source/runs.h"

#include <algorithm>
#include <bit>

#include "arith/polynomial.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/gpu/kernel.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

/// Adds the loads and stores that `node` makes unconditionally.
void add_unconditional(const Node& node, std::vector<Run>& accesses) {
  const NodeRef ref = &node;
  if (ref.as<If>() || ref.as<For>() || ref.as<While>()) return;
  if (const auto* choice = ref.as<Call>(); choice && choice->op == Intrinsic::kIfThenElse)
    return add_unconditional(*choice->args[0], accesses);
  if (const auto* read = ref.as<Load>())
    accesses.push_back({read->buffer, read->indices[0], nullptr, false});
  if (const auto* write = ref.as<Store>())
    accesses.push_back({write->buffer, write->indices[0], nullptr, true});
  for_each_child(node, [&](const Node& child) {
    if (child.is_volatile || StmtNode::includes(child)) add_unconditional(child, accesses);
  });
}

}  // namespace

std::vector<Run> runs_of(const For& lanes) {
  const int64_t count = as_int(lanes.extent).value_or(0);
  if (lanes.mode != LoopKind::kUnrolled || count < 2 ||
      !std::has_single_bit(static_cast<uint64_t>(count)) || lanes.has_effects)
    return {};
  const std::vector<NodeRef> outside = free_items(&lanes);
  const Buffers read = buffers_read(lanes.body);
  std::unordered_map<BufferRef, int> writes;
  for_each<Store>(lanes.body, [&](const Store& write) { ++writes[write.buffer]; });
  std::vector<Run> accesses;
  add_unconditional(*lanes.body, accesses);
  std::vector<Run> runs;
  for (Run& run : accesses) {
    // An access can leave the loop only if no other access to its buffer there conflicts with it.
    const bool is_movable = run.is_written ? writes[run.buffer] == 1 && !has(read, run.buffer)
                                           : writes[run.buffer] == 0;
    const auto is_same = [&](const Run& known) {
      return known.buffer == run.buffer && known.index == run.index;
    };
    if (!is_movable || run.buffer->scope == lower::kPrivate ||
        count * run.buffer->dtype.bytes() > 2 * gpu::kVectorBytes || run.index->is_volatile ||
        std::ranges::any_of(runs, is_same))
      continue;
    const auto line = arith::Polynomial::of(run.index).linear_in(lanes.var);
    if (!line || line->slope != 1 || line->rest.divide(count).remainder != 0) continue;
    run.start = line->rest.to_expr();
    if (std::ranges::all_of(free_items(run.start),
                            [&](const NodeRef& item) { return has(outside, item); }))
      runs.push_back(run);
  }
  return runs;
}

}  // namespace tenloom::codegen
