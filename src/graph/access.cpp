#include "graph/access.h"

#include <algorithm>
#include <numeric>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/dots.h"
#include "ir/loads.h"
#include "ir/traverse.h"
#include "ir/work.h"
#include "tenloom/error.h"

namespace tenloom::graph {

using namespace ir;
using schedule::Nest;

namespace {

Access access_at(const Buffer& buffer, const Exprs& indices, const Nest& nest) {
  arith::Facts facts = nest.facts();
  return {arith::normal_form(flat_index(buffer, indices), facts)};
}

/// Gives each access one subscript, its row-major offset. The result is only for comparing
/// addresses, and is not valid IR.
Stmt with_flat_subscripts(const Stmt& code) {
  return rewrite<Node>(code, [](const Node& node) -> NodeRef {
    const NodeRef ref = &node;
    const auto flatten = [](auto& access) {
      access.indices = {flat_index(*access.buffer, access.indices)};
    };
    if (const auto* read = ref.as<Load>()) return with(*read, flatten);
    if (const auto* write = ref.as<Store>()) return with(*write, flatten);
    if (!ref.as<Combine>()) return nullptr;
    return with(*ref.as<Combine>(),
                [](Combine& c) { c.indices = {flat_index(*c.buffers[0], c.indices)}; });
  });
}

}  // namespace

std::optional<arith::Polynomial> Access::stride(const VarRef& loop) const {
  const auto line = address.linear_in(loop);
  if (!line) return std::nullopt;
  if (elements == 1) return line->slope;
  const auto [words, rest] = line->slope.divide(elements);
  return rest == 0 ? std::optional(words) : std::nullopt;
}

bool Access::has_stride(const VarRef& loop, int64_t count) const {
  const auto step = stride(loop);
  return step && step->as_constant() == count;
}

bool Access::is_dense_along(const VarRef& loop) const {
  return has_stride(loop, 0) || has_stride(loop, 1) || has_stride(loop, -1);
}

bool Access::is_nearly_dense_along(const VarRef& loop) const {
  const auto step = stride(loop);
  if (step) {
    const int64_t count = step->as_constant().value_or(INT64_MAX);
    return count >= -1 && count <= kMaxShuffledStride;
  }
  if (elements > 1) return false;
  // An access such as `x[i // 2]` repeats each element, and is contiguous without the division.
  const Expr undivided = rewrite<Binary>(address.to_expr(), [&](const Binary& e) {
    return e.op == BinaryOp::kFloorDiv && e.a == loop && is_constant(e.b) ? e.a : nullptr;
  });
  return Access{arith::Polynomial::of(undivided)}.has_stride(loop, 1);
}

bool Access::overlaps(const VarRef& loop, const Loop& tap) const {
  const auto loop_stride = stride(loop);
  const auto tap_stride = stride(tap.var);
  if (!loop_stride || !tap_stride || *tap_stride == 0) return false;
  // Find the fewest taps that move the access as far as some iterations of `loop` do. With a
  // symbolic stride, only one iteration is tried.
  const bool are_constant = loop_stride->as_constant() && tap_stride->as_constant();
  const int64_t unit =
      std::gcd(loop_stride->as_constant().value_or(0), tap_stride->as_constant().value_or(0));
  const auto [taps, rest] = loop_stride->divide(are_constant ? unit : *tap_stride);
  const int64_t distance = std::abs(taps.as_constant().value_or(0));
  return rest == 0 && distance > 0 && distance < estimate(tap.extent);
}

std::vector<Access> reads_in(const NodeRef& root, const Nest& nest) {
  std::vector<Access> reads;
  Exprs in_words;
  for_each<ExprNode>(root, [&](const ExprNode& node) {
    const Expr e = &node;
    const Load* read = e.as<Load>() ? e.as<Load>() : as_word_load(e);
    if (!read || has(in_words, e)) return;
    reads.push_back(access_at(*read->buffer, read->indices, nest));
    if (const auto* pack = e.as<Call>()) {
      reads.back().elements = std::ssize(pack->args);
      in_words.insert(in_words.end(), pack->args.begin(), pack->args.end());
    }
  });
  return reads;
}

const Load* largest_read(const NodeRef& root, FunctionRef<bool(const Load&)> wanted) {
  const auto bytes = [](const Load& read) {
    return volume(read.buffer->shape) * static_cast<double>(read.dtype.bytes());
  };
  const Load* largest = nullptr;
  for_each<Load>(root, [&](const Load& read) {
    if (wanted(read) && (!largest || bytes(*largest) < bytes(read))) largest = &read;
  });
  return largest;
}

const Load* largest_read(const NodeRef& root) {
  return largest_read(root, [](const Load&) { return true; });
}

bool is_safe_anywhere(const Expr& e, const schedule::Nest& nest) {
  arith::Facts facts = nest.facts();
  bool is_safe = true;
  for_each<Load>(e,
                 [&](const Load& read) { is_safe &= arith::can_prove(is_in_bounds(read), facts); });
  return is_safe;
}

Access write_in(const Stmt& root, const Nest& nest) {
  const Stmt first = statements_of(root)[0];
  if (const auto* step = first.as<Combine>())
    return access_at(*step->buffers[0], step->indices, nest);
  return access_at(*first.as<Store>()->buffer, first.as<Store>()->indices, nest);
}

bool slides(const Expr& value, const Nest& nest) {
  return slides_along(value, nontrivial(nest.reduction_loops()), nest);
}

bool slides_along(const Expr& value, const Loops& taps, const Nest& nest) {
  const Loops spatial = nontrivial(nest.spatial_loops());
  bool found = false;
  for_each<Load>(value, [&](const Load& read) {
    for (const Expr& index : read.indices)
      found |= uses_any(index, spatial) && uses_any(index, taps);
  });
  return found;
}

int64_t divisor_of(const Loop& loop, const NodeRef& code) {
  int64_t size = 1;
  for_each<Binary>(code, [&](const Binary& e) {
    if (e.op == BinaryOp::kFloorDiv && e.dtype == kIndex &&
        arith::Polynomial::of(e.a).sole_atom() == loop.var)
      size = std::max(size, as_int(e.b).value_or(1));
  });
  return size;
}

void split_off(Nest& stage, size_t position, int64_t size) {
  const Loop loop = stage.loops[position];
  const Loop group{copy_var(loop.var, "_group"), arith::simplify(loop.extent / size)};
  stage.loops[position].extent = index_constant(size);
  stage.loops.insert(stage.loops.begin() + static_cast<ptrdiff_t>(position), group);
  if (stage.reduces(loop.var)) stage.reduction.push_back(group.var);
  for (Stmt* code : {&stage.init, &stage.body})
    *code = substitute(*code, {{loop.var, group.var * size + loop.var}});
}

bool fuses_without_division(const Stmt& code, const Loop& outer, const Loop& inner) {
  // The simplifier can recombine `f // n * n + f % n` into `f` only where the extents are
  // non-negative monomials.
  const auto is_product_of_sizes = [](const Expr& extent) {
    const arith::Polynomial p = arith::Polynomial::of(extent);
    return p.terms().size() + (p.constant() != 0 ? 1 : 0) == 1 && arith::Facts().bounds(p).lo >= 0;
  };
  if (!is_product_of_sizes(outer.extent) || !is_product_of_sizes(inner.extent)) return false;
  const Stmt flat = with_flat_subscripts(code);
  const Stmt fused = substitute(
      flat, {{outer.var, index_constant(0)}, {inner.var, outer.var * inner.extent + inner.var}});
  const Stmt simple = arith::simplify(flat);
  // It could not recover a quotient of the inner loop's variable from the fused loop either.
  return divisor_of(inner, simple) == 1 && same(simple, arith::simplify(fused));
}

int64_t widest_element(const NodeRef& root) {
  int64_t bytes = 1;
  const NodeRef data =
      rewrite<Load>(root, [](const Load& read) { return make_var("x", read.dtype); });
  for_each<ExprNode>(data, [&](const ExprNode& e) {
    if (e.dtype.is_index() || e.dtype == kHandle) return;
    bytes = std::max(bytes, e.dtype.is_half() ? kFloat32.bytes() : e.dtype.bytes());
  });
  return bytes;
}

}  // namespace tenloom::graph
