// Tensors that the runtime holds for a running function, because their shapes come from data and
// must outlast the scope in which they were computed: the results of a branch, the values that a
// loop carries or stacks, and a model's outputs.
//
// Generated code refers to such a tensor by its *ticket*, an int64 vector that holds an identifying
// number and then the extents. It calls these global functions:
//
//     tenloom.hold(tensor, ticket, ...)             copies the tensor, and writes its ticket
//     tenloom.append(ticket, row, new_ticket)       adds a row; a number of zero starts a new stack
//     tenloom.fetch(ticket, tensor, is_last_use)    copies it out, and frees it at its last use
#pragma once

#include <cstdint>

#include "tenloom/tensor.h"

namespace tenloom {

/// On destruction, frees every tensor that this thread began to hold during the scope.
class HeldScope {
 public:
  HeldScope();
  HeldScope(const HeldScope&) = delete;
  HeldScope& operator=(const HeldScope&) = delete;
  ~HeldScope();

 private:
  int64_t first_;
};

/// Returns the tensor whose ticket has this number, and stops holding it.
Ref<Tensor> take_held(int64_t number);

}  // namespace tenloom
