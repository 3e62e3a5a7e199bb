#include "runtime/held.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "runtime/layout.h"
#include "runtime/on_host.h"
#include "runtime/text.h"
#include "tenloom/function.h"

namespace tenloom {
namespace {

struct Held {
  Ref<Tensor> memory;  // For a stack, this has spare capacity for more rows.
  std::vector<int64_t> shape;

  Ref<Tensor> tensor() const { return memory->view(shape, memory->dtype()); }
};

thread_local int64_t next_number = 1;

std::map<int64_t, Held>& all_held() {
  thread_local std::map<int64_t, Held> held;
  return held;
}

Held& held_as(int64_t number) {
  const auto found = all_held().find(number);
  if (found == all_held().end()) fail(ErrorKind::kValue, "no tensor is held for this ticket");
  return found->second;
}

const DLTensor& tensor_at(Args args, size_t position) {
  const DLTensor* tensor = position < args.size() ? args[position].dl_tensor() : nullptr;
  if (!tensor) fail(ErrorKind::kType, "expected a tensor as argument ", position);
  return *tensor;
}

std::span<int64_t> ticket_at(Args args, size_t position) {
  const DLTensor& ticket = tensor_at(args, position);
  if (DType(ticket.dtype) != kInt64 || ticket.ndim != 1 || ticket.shape[0] < 1 ||
      !is_compact(ticket))
    fail(ErrorKind::kType, "expected a ticket as argument ", position);
  return {reinterpret_cast<int64_t*>(first_element(ticket)), static_cast<size_t>(ticket.shape[0])};
}

void write_ticket(Args args, size_t position, int64_t number) {
  const std::span<int64_t> ticket = ticket_at(args, position);
  const std::vector<int64_t>& shape = held_as(number).shape;
  if (ticket.size() != shape.size() + 1 || args[position].is_read_only())
    fail(ErrorKind::kValue, "the ticket does not fit a tensor of shape ", tuple_text(shape));
  ticket[0] = number;
  std::ranges::copy(shape, ticket.begin() + 1);
}

int64_t start_holding(const std::vector<int64_t>& shape, DType dtype) {
  all_held()[next_number] = {Tensor::empty(shape, dtype), shape};
  return next_number++;
}

Any hold(Args args) {
  const DLTensor& tensor = tensor_at(args, 0);
  const int64_t number = start_holding({tensor.shape, tensor.shape + tensor.ndim}, tensor.dtype);
  held_as(number).memory->copy_from(tensor);
  write_ticket(args, 1, number);
  return {};
}

Any append(Args args) {
  const DLTensor& row = tensor_at(args, 1);
  const std::vector<int64_t> row_shape(row.shape, row.shape + row.ndim);
  int64_t number = ticket_at(args, 0)[0];
  if (number == 0) {
    std::vector<int64_t> no_rows = row_shape;
    no_rows.insert(no_rows.begin(), 0);
    number = start_holding(no_rows, row.dtype);
  }
  Held& stack = held_as(number);
  if (stack.shape.empty() || !std::ranges::equal(std::span(stack.shape).subspan(1), row_shape)) {
    fail(ErrorKind::kValue, "a loop cannot stack a row of shape ", tuple_text(row_shape), " on ",
         tuple_text(stack.shape));
  }
  const int64_t used_bytes = byte_size(stack.shape, row.dtype);
  if (stack.shape[0] == stack.memory->shape()[0]) {
    std::vector<int64_t> capacity = stack.shape;
    capacity[0] = 2 * capacity[0] + 1;
    const Ref<Tensor> rows = stack.tensor();
    stack.memory = Tensor::empty(capacity, row.dtype);
    stack.tensor()->copy_from(rows->dl_tensor());
  }
  stack.memory->view(row_shape, row.dtype, used_bytes)->copy_from(row);
  ++stack.shape[0];
  write_ticket(args, 2, number);
  return {};
}

Any fetch(Args args) {
  const int64_t number = ticket_at(args, 0)[0];
  Tensor target(tensor_at(args, 1), nullptr, args[1].is_read_only());
  if (number == 0 && target.byte_size() == 0) return {};
  target.copy_from(held_as(number).tensor()->dl_tensor());
  if (args.size() > 2 && args[2].as_int() != 0) all_held().erase(number);
  return {};
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const bool kAreRegistered = [] {
  register_global("tenloom.hold", Function::create(on_host(hold)), true);
  register_global("tenloom.append", Function::create(on_host(append)), true);
  register_global("tenloom.fetch", Function::create(on_host(fetch)), true);
  return true;
}();

}  // namespace

HeldScope::HeldScope() : first_(next_number) {}

HeldScope::~HeldScope() {
  if (next_number != first_) all_held().erase(all_held().lower_bound(first_), all_held().end());
}

Ref<Tensor> take_held(int64_t number) {
  Ref<Tensor> tensor = held_as(number).tensor();
  all_held().erase(number);
  return tensor;
}

}  // namespace tenloom
