// Finds the stages that depend on a scan's state, and checks which rows they read.
#include "te/scans.h"

#include <unordered_set>

#include "arith/hull.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "runtime/text.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

using namespace ir;

Scans::Scans(const std::vector<OperationRef>& operations) {
  // For each scan, the operations that its update needs and its init does not.
  std::unordered_map<OperationRef, std::unordered_set<OperationRef>> steps;
  for (const OperationRef& op : operations) {
    const auto* scan = op.as<ScanOp>();
    if (!scan) continue;
    for (const TensorRef& part : scan->state) scan_of_[part->op] = op;
    for (const TensorRef& part : scan->update) scan_of_[part->op] = op;
    for (const TensorRef& part : scan->init) inits_.insert(part->op);
    for (const OperationRef& needed : operations_reachable_from(scan->update))
      steps[op].insert(needed);
    for (const OperationRef& needed : operations_reachable_from(scan->init))
      steps[op].erase(needed);
  }
  if (scan_of_.empty()) return;
  for (const OperationRef& op : operations) {
    for (const TensorRef& input : inputs_of(*op)) {
      if (!is_in_a_cell(input->op) || scan_of_[input->op] == op) continue;
      const OperationRef scan = scan_of_[input->op];
      const auto* stage = op.as<ComputeOp>();
      if (!stage || stage->axis.empty() || scan_of_.try_emplace(op, scan).first->second != scan ||
          !steps[scan].contains(op)) {
        fail(ErrorKind::kValue, "'", op->name, "' depends on the state of the scan '", scan->name,
             "', and so must be a compute over time that only its update needs: elsewhere use the "
             "scan's result");
      }
    }
    if (is_in_a_cell(op) && op.as<ComputeOp>()) cells_[scan_of_[op]].push_back(op);
  }
}

Rows rows_read(const Stmt& code, const Buffers& buffers, arith::Facts& facts) {
  arith::Accesses reads = arith::accesses_in(code);
  std::erase_if(reads, [&](const arith::Access& access) { return !has(buffers, access.buffer); });
  const arith::Box box = arith::hull_of(reads, {buffers[0]->shape[0]}, facts);
  const Expr fits = le(0, box.origin[0]) & le(box.origin[0] + box.extents[0], buffers[0]->shape[0]);
  return {box.origin[0], box.extents[0], !arith::can_prove(fits, facts)};
}

void check_reads_only_the_past(const std::string& scan, const Stmt& step, const Buffers& outputs,
                               const Expr& now, arith::Facts& facts) {
  for (const BufferRef& buffer : outputs) {
    Stmt update;
    for (const arith::Access& access : arith::accesses_in(step, buffer)) {
      const auto block =
          *std::ranges::find_if(access.path, [](const Stmt& s) { return s.as<Block>(); });
      if (access.writes) update = block;
      const arith::Facts::Scope scope(facts);
      access.assume_in(facts);
      const bool is_updated = update && update != block;
      if (access.writes ||
          arith::can_prove(lt(access.indices[0], now + (is_updated ? 1 : 0)), facts))
        continue;
      fail(ErrorKind::kValue, "'", scan, "': at step ", now, ", '", block.as<Block>()->name,
           "' may read row ", arith::simplify(access.indices[0], facts),
           " of the state, which is not computed yet: read earlier rows");
    }
  }
}

}  // namespace tenloom::te::graph
