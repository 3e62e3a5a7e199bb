#include "graph/lanes.h"

#include "ir/build.h"
#include "ir/index.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::graph {

using namespace ir;

namespace {

Expr lanes_of(const Buffer& buffer) { return constant(kIndex, buffer.dtype.lanes); }

void add_lanes(const Buffer& buffer, Exprs& indices) {
  if (buffer.dtype.is_vector())
    indices.push_back(ramp(constant(kIndex, 0), constant(kIndex, 1), buffer.dtype.lanes));
}

void count_in_scalars(Address& address) {
  if (!address.buffer->dtype.is_vector()) return;
  address.offset = address.offset * lanes_of(*address.buffer);
  if (address.origin.empty()) return;
  address.origin.push_back(constant(kIndex, 0));
  address.extents.push_back(lanes_of(*address.buffer));
}

Expr with_stride_in_vectors(const Call& call) {
  if (call.op != Intrinsic::kStride && call.op != Intrinsic::kTensorView) return nullptr;
  const Buffer& buffer = *call.args[0].as<Address>()->buffer;
  if (!buffer.dtype.is_vector()) return nullptr;
  if (call.op == Intrinsic::kStride) return Expr(&call) / lanes_of(buffer);
  fail(ErrorKind::kValue, "'", buffer.name, "' holds ", buffer.dtype,
       ", and only a buffer of scalars can be passed as a tensor");
}

}  // namespace

PrimFuncRef with_lanes_as_axes(const PrimFuncRef& func) {
  Substitution of_scalars;
  for_each<Buffer>(func, [&](const Buffer& buffer) {
    if (!buffer.dtype.is_vector() || of_scalars.contains(&buffer)) return;
    of_scalars[&buffer] = with(buffer, [&](Buffer& b) {
      b.dtype = buffer.dtype.element();
      b.shape.push_back(lanes_of(buffer));
    });
  });
  if (of_scalars.empty()) return func;
  const auto accessed = [](const Node& node) -> NodeRef {
    const NodeRef n = &node;
    if (const auto* read = n.as<Load>())
      return with(*read, [](Load& e) { add_lanes(*e.buffer, e.indices); });
    if (const auto* write = n.as<Store>())
      return with(*write, [](Store& s) { add_lanes(*s.buffer, s.indices); });
    if (const auto* step = n.as<Combine>())
      return with(*step, [](Combine& s) { add_lanes(*s.buffers[0], s.indices); });
    if (const auto* address = n.as<Address>()) return with(*address, count_in_scalars);
    return n.as<Call>() ? with_stride_in_vectors(*n.as<Call>()) : nullptr;
  };
  return substitute(rewrite<Node>(func, accessed), of_scalars);
}

}  // namespace tenloom::graph
