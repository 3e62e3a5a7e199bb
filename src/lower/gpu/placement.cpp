// Chooses the memory of each buffer that a kernel allocates: private, shared or global.
#include <algorithm>

#include "arith/dependence.h"
#include "arith/estimate.h"
#include "arith/hull.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "lower/gpu/kernel.h"
#include "runtime/gpu/device_code.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

std::optional<int64_t> bytes_of(const Exprs& shape, DType dtype) {
  const auto count = as_int(product(shape));
  return count && *count < INT32_MAX ? std::optional(*count * dtype.bytes()) : std::nullopt;
}

/// Whether the accesses touch a fair share of the box. A thread that takes every eighth element of
/// a row would otherwise keep all of the row in its registers.
bool fills(const arith::Accesses& accesses, const arith::Box& box) {
  constexpr double kMinShare = 0.25;
  double touched = 0;
  for (const arith::Access& access : accesses)
    touched += access.writes ? arith::volume(extents_of(access.loops)) : 0;
  return touched > kMinShare * arith::volume(box.extents);
}

class Placer final : public Rewriter {
 public:
  Placer(GpuKernel& kernel, const Gpu& gpu)
      : kernel_(kernel), gpu_(gpu), known_(free_items(kernel.whole())) {
    facts_.assume_ranges(kernel.blocks);
    facts_.assume_ranges(kernel.threads);
  }

  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    const arith::Facts::Scope scope(facts_);
    if (const auto* loop = s.as<For>()) facts_.assume_range(loop->var, loop->extent);
    if (const auto* local = s.as<Bind>()) locals_.push_back(local->var);
    Stmt result = children(s);
    if (!result.as<Allocate>()) return result;
    Stmt body = result.as<Allocate>()->body;
    Buffers kept;
    for (BufferRef buffer : result.as<Allocate>()->buffers) {
      if (uses(body, buffer) && place(buffer, body)) kept.push_back(buffer);
    }
    return allocate(kept, body);
  }

  void check_total() const {
    if (shared_bytes_ <= gpu_.shared_bytes) return;
    fail(ErrorKind::kSchedule, "a block needs ", shared_bytes_, " bytes of shared memory for ",
         join(shared_names_), ", and the device has ", gpu_.shared_bytes,
         ": make the tiles smaller");
  }

 private:
  /// Replaces `buffer`, here and in `body`, by one that is shrunk and has its final scope. Returns
  /// false if it has become workspace, which the kernel no longer allocates.
  bool place(BufferRef& buffer, Stmt& body) {
    constexpr int64_t kMaxPrivateBytes = 4096;  // For a buffer that is private already.
    constexpr int64_t kMaxRegisterBytes = 512;  // For a thread's part of a distributed buffer.
    const bool is_private = buffer->scope == kPrivate;
    const bool may_move = is_private || buffer->scope == kDistributed;
    const Loops threads = kernel_.nontrivial_threads();
    const arith::Accesses block_accesses =
        is_private ? arith::Accesses{} : arith::accesses_in(wrap(threads, body), buffer);
    const auto shrink = [&](const arith::Box& box, std::string_view scope) {
      const BufferRef part =
          make<Buffer>(buffer->name, buffer->dtype, box.extents, std::string(scope));
      body = arith::on_part(body, std::exchange(buffer, part), part, box.origin);
    };
    arith::Box box{Exprs(buffer->shape.size(), index_constant(0)), buffer->shape};
    // Private memory, if each thread accesses only its own elements and those are few.
    if (may_move &&
        (is_private || arith::separating_loops(block_accesses, vars_of(threads), facts_).size() ==
                           threads.size())) {
      const arith::Accesses thread_accesses = arith::accesses_in(body, buffer);
      const arith::Box thread_hull = arith::hull_of(thread_accesses, buffer->shape, facts_);
      const int64_t bytes = bytes_of(thread_hull.extents, buffer->dtype).value_or(INT64_MAX);
      const bool fits = is_private
                            ? bytes <= kMaxPrivateBytes
                            : bytes <= kMaxRegisterBytes && fills(thread_accesses, thread_hull);
      if (fits) {
        shrink(thread_hull, kPrivate);
        return true;
      }
      if (is_private && is_known_at_launch(thread_hull.extents)) box = thread_hull;
    }
    // Shared memory, if the buffer was declared shared or there is room for it.
    if (!is_private) {
      const arith::Box block_hull = arith::hull_of(block_accesses, buffer->shape, facts_);
      const auto is_local = [&](const VarRef& var) {
        return uses(product(block_hull.extents), var) ||
               std::ranges::any_of(block_hull.origin, [&](const Expr& e) { return uses(e, var); });
      };
      // A buffer only a little larger than its hull keeps its shape. The excess is taken to be
      // padding, which spreads a column over the banks.
      const bool is_padded = bytes_of(box.extents, buffer->dtype).value_or(INT64_MAX) <=
                             bytes_of(block_hull.extents, buffer->dtype).value_or(0) * 5 / 4;
      if (!is_padded && std::ranges::none_of(locals_, is_local) &&
          is_known_at_launch(block_hull.extents))
        box = block_hull;
      const auto bytes = bytes_of(box.extents, buffer->dtype);
      if (!may_move && !bytes)
        fail(ErrorKind::kSchedule, "the shared buffer '", buffer->name, "' has the shape ",
             tuple_text(box.extents), ", which must be constant: attach it inside a split loop");
      // A quarter of shared memory is left for the exchanges of reductions.
      if (bytes && (!may_move || shared_bytes_ + *bytes <= gpu_.shared_bytes * 3 / 4)) {
        shared_bytes_ += ceil_div(*bytes, gpu::kVectorBytes) * gpu::kVectorBytes;
        shared_names_.push_back(concat('\'', buffer->name, '\''));
        shrink(box, kShared);
        return true;
      }
    }
    // Global memory, with a copy for each block, or for each thread if the buffer is private.
    if (!is_known_at_launch(box.extents))
      fail(ErrorKind::kSchedule, "the size of '", buffer->name,
           "' must be known before the kernel starts");
    shrink(box, "global");
    Loops owners = kernel_.blocks;
    if (is_private) owners.insert(owners.begin(), threads.begin(), threads.end());
    body = with_copy_for_each(owners, buffer, body);
    kernel_.workspace.push_back(buffer);
    if (!is_private) kernel_.shared_globals.insert(buffer);
    return false;
  }

  /// Whether the host can compute the extents before it launches the kernel.
  bool is_known_at_launch(const Exprs& extents) const {
    return std::ranges::all_of(extents, [&](const Expr& n) {
      return !n->is_volatile && std::ranges::all_of(free_items(n), [&](const NodeRef& item) {
        return has(known_, item);
      });
    });
  }

  GpuKernel& kernel_;
  const Gpu& gpu_;
  std::vector<NodeRef> known_;  // The variables and buffers that the kernel gets from the host.
  arith::Facts facts_;
  Vars locals_;  // The variables that the kernel binds.
  int64_t shared_bytes_ = 0;
  std::vector<std::string> shared_names_;
};

}  // namespace

Stmt with_copy_for_each(const Loops& owners, BufferRef& buffer, const Stmt& body) {
  const auto prepend = [](const Expr& first, Exprs rest) {
    rest.insert(rest.begin(), first);
    return rest;
  };
  const BufferRef one = buffer;
  const Expr count =
      product(transformed(owners, [](const Loop& loop) { return max(loop.extent, 0); }));
  buffer = with(*one, [&](Buffer& b) { b.shape = prepend(count, b.shape); });
  const Expr owner = linear_index(owners);
  return rewrite<Node>(body, [&](const Node& node) -> NodeRef {
    const NodeRef ref = &node;
    if (const auto* read = ref.as<Load>(); read && read->buffer == one)
      return load(buffer, prepend(owner, read->indices));
    if (const auto* write = ref.as<Store>(); write && write->buffer == one)
      return store(buffer, prepend(owner, write->indices), write->value);
    if (const auto* step = ref.as<Combine>(); step && has(step->buffers, one)) {
      return with(*step, [&](Combine& c) {
        if (c.indices.size() == one->shape.size()) c.indices = prepend(owner, c.indices);
        std::ranges::replace(c.buffers, one, buffer);
      });
    }
    const auto* pointer = ref.as<Address>();
    if (!pointer || pointer->buffer != one) return nullptr;
    return with(*pointer, [&](Address& a) {
      a.buffer = buffer;
      a.extents = prepend(index_constant(1), a.origin.empty() ? one->shape : a.extents);
      a.origin =
          prepend(owner, a.origin.empty() ? Exprs(one->shape.size(), index_constant(0)) : a.origin);
    });
  });
}

void place_buffers(GpuKernel& kernel, const Gpu& gpu) {
  Placer placer(kernel, gpu);
  kernel.body = placer.stmt(kernel.body);
  placer.check_total();
}

}  // namespace tenloom::lower
