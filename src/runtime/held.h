// Tensors that the runtime holds for a running function, because their shapes come from data and
// must outlast the scope in which they were worked out: what a branch gives, what a loop carries
// or stacks, and a model's outputs.
//
// Generated code knows one by its *ticket*, an int64 vector of a number and then its extents. It
// calls these global functions:
//
//     tenloom.hold(tensor, ticket, ...)             copies the tensor, and writes its ticket
//     tenloom.append(ticket, row, new_ticket)       adds a row; a number of zero starts a new stack
//     tenloom.fetch(ticket, tensor, is_last_use)    copies it out, and perhaps frees it
#pragma once

#include <cstdint>

#include "tenloom/tensor.h"

namespace tenloom {

/// Frees, when it ends, all that this thread began to hold during its life.
class HeldScope {
 public:
  HeldScope();
  HeldScope(const HeldScope&) = delete;
  HeldScope& operator=(const HeldScope&) = delete;
  ~HeldScope();

 private:
  int64_t first_;
};

/// Hands over the tensor that has this number in its ticket.
Ref<Tensor> take_held(int64_t number);

}  // namespace tenloom
