// What a GPU's threads do beside loads, stores and arithmetic. Each is a call of a C function with
// a name that no C function can have, which the emitter spells for its dialect.
#pragma once

#include <optional>
#include <string_view>

#include "ir/nodes.h"

namespace tenloom::ir {

enum class DeviceOp : uint8_t {
  kBarrier,
  kShuffleDown,  // (value, distance)

  kAtomicAdd,       // (place, value)
  kCompareAndSwap,  // (place, expected, value). Gives what was there.

  /// (to, from, bytes, is_inside). Starts a copy to shared memory, of zeros unless it is inside.
  kCopyAsync,
  kCommitCopies,  // Ends a group of them.
  kAwaitCopies,   // (pending). Waits until at most so many groups of this thread's are unfinished.

  /// (registers, line, is_transposed). A warp loads four matrices of eight lines of 16 bytes. Each
  /// thread names one line, and gets a word of each matrix.
  kLoadMatrices,
  /// (row of the instruction table, sums, a, b), all in registers.
  kMultiplyMatrices,

  // A group of four warps multiplies matrices that lie in shared memory, while its threads go on.
  kPublishShared,  // Makes this thread's writes visible to such products, after the next barrier.
  kBeginProducts,
  /// (row of the table, sums, columns, a, a's panel, b, b's panel). The bytes of a panel are zero
  /// for a matrix that lies along the depth.
  kStartProduct,
  kCommitProducts,
  kAwaitProducts,  // (pending)
};

Expr device_call(DType dtype, DeviceOp op, Exprs args = {});
Stmt device_statement(DeviceOp op, Exprs args = {});

std::optional<DeviceOp> device_op_of(const Call& e);
/// Whether the code has a barrier or a shuffle, so that no thread may leave it early.
bool makes_threads_meet(const NodeRef& code);

}  // namespace tenloom::ir
