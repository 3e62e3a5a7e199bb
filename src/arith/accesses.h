// The reads and writes of a statement, in terms of its loops.
#pragma once

#include <vector>

#include "arith/facts.h"

namespace tenloom::arith {

struct Access {
  ir::BufferRef buffer;
  /// Blocks' axes and local values have been replaced. What is not known reads memory.
  ir::Exprs indices;
  bool reads = false;
  bool writes = false;
  /// It is a pointer, and so stands for any part of a box, over which it has loops of its own.
  bool is_pointer = false;
  bool is_in_init = false;
  ir::Loops loops;   // Around it, within the statement, outermost first.
  ir::Exprs guards;  // Likewise.
  ir::Stmts path;    // From the statement down to the one that holds it.
  size_t order = 0;  // Its position in the text, where a store follows its value.

  bool is_inside(const ir::Stmt& s) const { return ir::has(path, s); }
  /// Adds its loops and guards to the facts.
  void assume_in(Facts& facts) const;
};
using Accesses = std::vector<Access>;

/// Those of one buffer, or of all if that is null.
Accesses accesses_in(const ir::Stmt& root, const ir::BufferRef& buffer = nullptr);

/// The buffers that `root` writes and does not allocate.
ir::Buffers outputs_of(const ir::Stmt& root);

}  // namespace tenloom::arith
