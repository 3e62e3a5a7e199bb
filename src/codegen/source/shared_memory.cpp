#include "codegen/source/shared_memory.h"

#include "ir/attributes.h"
#include "ir/build.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

/// Places the shared buffers of `node`. If `overlays` is set, they start at offset `top`, where
/// those of the enclosing scopes end. Otherwise they follow all that have been placed.
void place(const Node& node, int64_t top, bool overlays, SharedMemory& memory) {
  if (!overlays) top = memory.bytes;
  const auto* scope = NodeRef(&node).as<Allocate>();
  for (const BufferRef& buffer : scope ? scope->buffers : Buffers{}) {
    if (buffer->scope != kShared ||
        std::ranges::count(memory.offsets, buffer, &std::pair<BufferRef, int64_t>::first) > 0)
      continue;
    memory.offsets.emplace_back(buffer, top);
    const int64_t bytes = as_int(buffer->shape[0]).value_or(1) * buffer->dtype.bytes();
    top += ceil_div(bytes, gpu::kVectorBytes) * gpu::kVectorBytes;
    memory.bytes = std::max(memory.bytes, top);
  }
  for_each_child(node, [&](const Node& child) {
    if (StmtNode::includes(child)) place(child, top, overlays, memory);
  });
}

}  // namespace

SharedMemory SharedMemory::of(const lower::DeviceFunction& kernel) {
  SharedMemory memory;
  place(*kernel.func->body, 0, kernel.resident_blocks.has_value(), memory);
  return memory;
}

}  // namespace tenloom::codegen
