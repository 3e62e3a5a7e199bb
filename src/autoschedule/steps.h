// Steps that several strategies take.
#pragma once

#include <string>

#include "ir/work.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

/// Fuses each pair of loops that together walk through memory as one loop would. `also` is more
/// code in terms of the same loops, for which that must hold as well.
void merge_loops(schedule::Schedule& s, const std::string& block, ir::Stmt also = nullptr);
schedule::Nest with_merged_loops(const schedule::Nest& stage);

/// The stage in the form that shows a contraction, if it is one. A spatial loop that is divided by
/// a constant, as in a grouped convolution, is split by it, and a condition around the whole step
/// no longer hides the operands.
schedule::Nest as_contraction(schedule::Nest stage);

/// Lowering makes one loop of them, and the runtime runs that inline if it is short.
void parallelize(schedule::Schedule& s, const ir::Vars& loops);

/// `code` with its parallel loops serial, to run inside another one.
ir::Stmt on_one_thread(const ir::Stmt& code);

/// The block's last two loops are a square tile, of which the inner one is vectorized, and some of
/// its loads are dense along the outer one instead. Those then come through a transposed copy.
void transpose_loads(schedule::Schedule& s, const std::string& block);

/// Where to cut reduction loops so that the part inside has at most about `steps` iterations.
struct Cut {
  ir::VarRef loop;  // Null if they are known to be short enough.
  ir::Expr factor;
};
Cut cut_reduction(const ir::Loops& loops, int64_t steps);

/// The lanes for a loop of this extent: `most`, or the power of two that covers a shorter one.
int lanes_for(const ir::Expr& extent, int most);

/// The variables of `loops`, without those in `omitted`.
ir::Vars vars_except(const ir::Loops& loops, const ir::Vars& omitted);

}  // namespace tenloom::autoschedule
