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
  constexpr double kLeastShare = 0.25;
  double touched = 0;
  for (const arith::Access& access : accesses)
    touched += access.writes ? arith::volume(extents_of(access.loops)) : 0;
  return touched > kLeastShare * arith::volume(box.extents);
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
  /// Says whether the kernel still allocates it.
  bool place(BufferRef& buffer, Stmt& body) {
    constexpr int64_t kMostPrivate = 4096;
    constexpr int64_t kMostInRegisters = 512;
    const bool is_private = buffer->scope == kPrivate;
    const bool may_move = is_private || buffer->scope == kSpread;
    const Loops threads = kernel_.busy_threads();
    const arith::Accesses by_all =
        is_private ? arith::Accesses{} : arith::accesses_in(wrap(threads, body), buffer);
    const auto shrink = [&](const arith::Box& box, std::string_view scope) {
      const BufferRef part =
          make<Buffer>(buffer->name, buffer->dtype, box.extents, std::string(scope));
      body = arith::on_part(body, std::exchange(buffer, part), part, box.origin);
    };
    arith::Box box{Exprs(buffer->shape.size(), index_constant(0)), buffer->shape};
    if (may_move &&
        (is_private ||
         arith::separating_loops(by_all, vars_of(threads), facts_).size() == threads.size())) {
      const arith::Accesses by_one = arith::accesses_in(body, buffer);
      const arith::Box own = arith::hull_of(by_one, buffer->shape, facts_);
      const int64_t bytes = bytes_of(own.extents, buffer->dtype).value_or(INT64_MAX);
      if (is_private ? bytes <= kMostPrivate : bytes <= kMostInRegisters && fills(by_one, own)) {
        shrink(own, kPrivate);
        return true;
      }
      if (is_private && is_known(own.extents)) box = own;
    }
    if (!is_private) {
      const arith::Box all = arith::hull_of(by_all, buffer->shape, facts_);
      const auto is_local = [&](const VarRef& var) {
        return uses(product(all.extents), var) ||
               std::ranges::any_of(all.origin, [&](const Expr& e) { return uses(e, var); });
      };
      // A little more than is used is padding, which spreads a column over the banks.
      const bool is_padded = bytes_of(box.extents, buffer->dtype).value_or(INT64_MAX) <=
                             bytes_of(all.extents, buffer->dtype).value_or(0) * 5 / 4;
      if (!is_padded && std::ranges::none_of(locals_, is_local) && is_known(all.extents)) box = all;
      const auto bytes = bytes_of(box.extents, buffer->dtype);
      if (!may_move && !bytes)
        fail(ErrorKind::kSchedule, "the shared buffer '", buffer->name, "' has the shape ",
             tuple_text(box.extents), ", which must be constant: attach it inside a split loop");
      // Some room is left for reductions.
      if (bytes && (!may_move || shared_bytes_ + *bytes <= gpu_.shared_bytes * 3 / 4)) {
        shared_bytes_ += ceil_div(*bytes, gpu::kVectorBytes) * gpu::kVectorBytes;
        shared_names_.push_back(concat('\'', buffer->name, '\''));
        shrink(box, kShared);
        return true;
      }
    }
    if (!is_known(box.extents))
      fail(ErrorKind::kSchedule, "the size of '", buffer->name,
           "' must be known before the kernel starts");
    shrink(box, "global");
    Loops owners = kernel_.blocks;
    if (is_private) owners.insert(owners.begin(), threads.begin(), threads.end());
    body = with_copy_for_each(owners, buffer, body);
    kernel_.workspace.push_back(buffer);
    if (!is_private) kernel_.messages.insert(buffer);
    return false;
  }

  bool is_known(const Exprs& extents) const {
    return std::ranges::all_of(extents, [&](const Expr& n) {
      return !n->is_volatile && std::ranges::all_of(free_items(n), [&](const NodeRef& item) {
        return has(known_, item);
      });
    });
  }

  GpuKernel& kernel_;
  const Gpu& gpu_;
  std::vector<NodeRef> known_;
  arith::Facts facts_;
  Vars locals_;
  int64_t shared_bytes_ = 0;
  std::vector<std::string> shared_names_;
};

}  // namespace

Stmt with_copy_for_each(const Loops& owners, BufferRef& buffer, const Stmt& body) {
  const auto led_by = [](const Expr& first, Exprs rest) {
    rest.insert(rest.begin(), first);
    return rest;
  };
  const BufferRef one = buffer;
  const Expr count =
      product(transformed(owners, [](const Loop& loop) { return max(loop.extent, 0); }));
  buffer = with(*one, [&](Buffer& b) { b.shape = led_by(count, b.shape); });
  const Expr owner = position_in(owners);
  return rewrite<Node>(body, [&](const Node& node) -> NodeRef {
    const NodeRef ref = &node;
    if (const auto* read = ref.as<Load>(); read && read->buffer == one)
      return load(buffer, led_by(owner, read->indices));
    if (const auto* write = ref.as<Store>(); write && write->buffer == one)
      return store(buffer, led_by(owner, write->indices), write->value);
    if (const auto* step = ref.as<Combine>(); step && has(step->buffers, one)) {
      return with(*step, [&](Combine& c) {
        if (c.indices.size() == one->shape.size()) c.indices = led_by(owner, c.indices);
        std::ranges::replace(c.buffers, one, buffer);
      });
    }
    const auto* pointer = ref.as<Address>();
    if (!pointer || pointer->buffer != one) return nullptr;
    return with(*pointer, [&](Address& a) {
      a.buffer = buffer;
      a.extents = led_by(index_constant(1), a.origin.empty() ? one->shape : a.extents);
      a.origin =
          led_by(owner, a.origin.empty() ? Exprs(one->shape.size(), index_constant(0)) : a.origin);
    });
  });
}

void place_buffers(GpuKernel& kernel, const Gpu& gpu) {
  Placer placer(kernel, gpu);
  kernel.body = placer.stmt(kernel.body);
  placer.check_total();
}

}  // namespace tenloom::lower
