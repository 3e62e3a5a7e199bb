// The reads and writes of a statement, in terms of its loops.
#pragma once

#include <vector>

#include "arith/facts.h"

namespace tenloom::arith {

struct Access {
  ir::BufferRef buffer;
  /// The subscripts, with block axes and local variables replaced by their values. A value that is
  /// not known appears as a load, which no analysis sees through.
  ir::Exprs indices;
  bool reads = false;
  bool writes = false;
  /// Whether it is an Address, which may touch any part of a box. `loops` then ends with one more
  /// loop for each dimension of that box.
  bool is_pointer = false;
  bool is_in_init = false;
  ir::Loops loops;   // The loops around it, within the statement, outermost first.
  ir::Exprs guards;  // The conditions around it, within the statement.
  ir::Stmts path;    // The statements from the root down to the one that holds it.
  size_t order = 0;  // Its position in program order, where a store follows its value.

  bool is_inside(const ir::Stmt& s) const { return ir::has(path, s); }
  /// Adds its loops and guards to the facts.
  void assume_in(Facts& facts) const;
};
using Accesses = std::vector<Access>;

/// The accesses in `root` to `buffer`, or to every buffer if that is null.
Accesses accesses_in(const ir::Stmt& root, const ir::BufferRef& buffer = nullptr);

/// The buffers that `root` writes and does not allocate.
ir::Buffers outputs_of(const ir::Stmt& root);

}  // namespace tenloom::arith
