// Schedule transformations that several strategies use.
#pragma once

#include <string>

#include "ir/work.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

/// Fuses each pair of loops that all accesses use only as `outer * extent(inner) + inner`. `also`
/// is more code in terms of the same loops, for which that must hold as well.
///
///     for i in n: for j in m: S(A[i * m + j])   ->   for f in n * m: S(A[f])
void merge_loops(schedule::Schedule& s, const std::string& block, ir::Stmt also = nullptr);
schedule::Nest with_merged_loops(const schedule::Nest& stage);

/// The stage in the form that shows a contraction, if it is one. A spatial loop that is divided by
/// a constant, as in a grouped convolution, is split by it, and a condition around the whole step
/// no longer hides the operands.
schedule::Nest as_contraction(schedule::Nest stage);

/// Makes the loops parallel. Lowering collapses them into one, which the runtime runs on the
/// calling thread if it is short.
void parallelize(schedule::Schedule& s, const ir::Vars& loops);

/// `code` with its parallel loops serial.
ir::Stmt on_one_thread(const ir::Stmt& code);

/// The block's last two loops must be a square tile, with the inner one vectorized. Each load that
/// is contiguous along the outer one instead then goes through a transposed copy.
///
///     for r: vectorized l: S(A[l, r])   ->   for l: vectorized r: F[l, r] = A[l, r]
///                                            unrolled r: vectorized l: T[r, l] = F[l, r]
///                                            for r: vectorized l: S(T[r, l])
void transpose_loads(schedule::Schedule& s, const std::string& block);

/// Where to cut reduction loops so that the part inside has at most about `steps` iterations.
struct Cut {
  ir::VarRef loop;  // Null if the loops are known to be short enough.
  ir::Expr factor;
};
Cut cut_reduction(const ir::Loops& loops, int64_t steps);

/// The lanes for a loop of this extent: `most`, or the power of two that covers a shorter one.
int lanes_for(const ir::Expr& extent, int most);

/// The variables of `loops`, without those in `omitted`.
ir::Vars vars_except(const ir::Loops& loops, const ir::Vars& omitted);

}  // namespace tenloom::autoschedule
