#pragma once

#include "ir/nodes.h"

namespace tenloom::codegen {

/// Elements of global or shared memory, one for each iteration of a loop, that one aligned access
/// can move, or two.
struct Run {
  ir::BufferRef buffer;
  ir::Expr index;
  ir::Expr start;
  bool is_written = false;
};

/// Those of a short unrolled loop that may be loaded before it, or stored after it.
std::vector<Run> runs_of(const ir::For& lanes);

}  // namespace tenloom::codegen
