// GPU operations other than loads, stores and arithmetic. Each is a `call_extern` with a name that
// no C function can have, which the source emitter translates for its dialect.
#pragma once

#include <optional>
#include <string_view>

#include "ir/nodes.h"

namespace tenloom::ir {

enum class DeviceOp : uint8_t {
  kBarrier,
  kShuffleDown,  // (value, distance)

  kAtomicAdd,       // (address, value)
  kCompareAndSwap,  // (address, expected, value). Returns the old value.

  /// (to, from, bytes, is_inside). Starts an asynchronous copy to shared memory (`cp.async`), which
  /// writes zeros instead if `is_inside` is false.
  kCopyAsync,
  kCommitCopies,  // Closes a group of asynchronous copies.
  kAwaitCopies,   // (pending). Waits until at most so many of this thread's groups are in flight.

  /// (registers, line, is_transposed). `ldmatrix`: a warp loads four matrices of eight lines of 16
  /// bytes. Each thread gives the address of one line, and gets a word of each matrix.
  kLoadMatrices,
  /// (row of the instruction table, sums, a, b). `mma.sync`, with all operands in registers.
  kMultiplyMatrices,

  // `wgmma`: a group of four warps multiplies matrices in shared memory, asynchronously.
  kPublishShared,  // Makes this thread's writes visible to `wgmma`, after the next barrier.
  kBeginProducts,
  /// (row of the table, sums, columns, a, a's panel, b, b's panel). A panel is given by its size in
  /// bytes, which is zero for a matrix that is contiguous along the reduction axis.
  kStartProduct,
  kCommitProducts,
  kAwaitProducts,  // (pending)
};

Expr device_call(DType dtype, DeviceOp op, Exprs args = {});
Stmt device_statement(DeviceOp op, Exprs args = {});

std::optional<DeviceOp> device_op_of(const Call& e);
/// Whether the code has a barrier or a shuffle, so that no thread may leave it early.
bool synchronizes_threads(const NodeRef& code);

}  // namespace tenloom::ir
