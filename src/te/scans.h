// Finds the cell of each scan: the stages that it runs at each step of time.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "arith/facts.h"

namespace tenloom::te::graph {

class Scans {
 public:
  /// `operations` have producers before consumers. Throws if a state is used outside its scan.
  explicit Scans(const std::vector<ir::OperationRef>& operations);

  bool is_in_a_cell(const ir::OperationRef& op) const { return scan_of_.contains(op); }
  /// Whether `op` is in a cell, or gives a scan's first rows.
  bool is_a_part(const ir::OperationRef& op) const {
    return is_in_a_cell(op) || inits_.contains(op);
  }
  /// The computes of a scan's cell, producers first.
  const std::vector<ir::OperationRef>& cell_of(const ir::OperationRef& scan) const {
    return cells_.at(scan);
  }

 private:
  std::unordered_map<ir::OperationRef, ir::OperationRef> scan_of_;
  std::unordered_map<ir::OperationRef, std::vector<ir::OperationRef>> cells_;
  std::unordered_set<ir::OperationRef> inits_;
};

/// A range along the axis of time.
struct Rows {
  ir::Expr first;
  ir::Expr count;
  bool may_overrun = false;  // Whether it may reach outside the axis, and so needs a guard.
};

/// The rows of a stage's buffers that `code` reads.
Rows rows_read(const ir::Stmt& code, const ir::Buffers& buffers, arith::Facts& facts);

/// Throws unless `step` reads only those rows of `outputs` that are already computed.
void check_reads_only_the_past(const std::string& scan, const ir::Stmt& step,
                               const ir::Buffers& outputs, const ir::Expr& now,
                               arith::Facts& facts);

}  // namespace tenloom::te::graph
