#include "graph/words.h"

#include <algorithm>
#include <bit>

#include "arith/simplify.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/dots.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// A bit field of a load, whose value is `((source >> shift) % 2 ** bits ^ flips) - bias`. A signed
/// field has its sign bit as both `flips` and `bias`.
struct Field {
  Expr source;
  int shift = 0;
  int bits = 0;
  int64_t flips = 0;
  int64_t bias = 0;

  bool is_unsigned() const { return bias == 0; }
  /// Whether the value is just the stored bits, read as signed or as unsigned.
  bool is_plain() const { return flips == bias && (bias == 0 || bias == int64_t{1} << (bits - 1)); }

  /// The field shifted right by `count` bits.
  std::optional<Field> without_low(int64_t count) const {
    if (!is_plain() || count < 0 || count >= bits) return std::nullopt;
    const int dropped = static_cast<int>(count);
    return Field{source, shift + dropped, bits - dropped, flips >> count, bias >> count};
  }
  /// The field masked to its lowest `count` bits.
  std::optional<Field> only_low(int count) const {
    if (!is_plain() || count < 1 || (count > bits && !is_unsigned())) return std::nullopt;
    return Field{source, shift, std::min(count, bits)};
  }
};

/// The field that `e` extracts by shifts, masks and casts, if it is one.
std::optional<Field> field_in(const Expr& e);

/// Matches the `x << n` of `(x << n) >> m`, which is how a signed nibble is sign-extended.
std::optional<Field> field_at_top(const Expr& e) {
  const Binary* raised = as_binary(e, BinaryOp::kShiftLeft);
  const int64_t count = raised ? as_int(raised->b).value_or(0) : 0;
  auto field = count > 0 && count < e->dtype.bits && e->dtype.bits <= kWordBits
                   ? field_in(raised->a)
                   : std::nullopt;
  const int kept = e->dtype.bits - static_cast<int>(count);
  if (!field || !field->is_plain() || field->bits < kept) return std::nullopt;
  const int64_t sign = e->dtype.is_signed() ? int64_t{1} << (e->dtype.bits - 1) : 0;
  // The zeros that were shifted in count as bits below the source's. The caller's right shift must
  // drop all of them.
  return Field{field->source, field->shift - static_cast<int>(count), e->dtype.bits, sign, sign};
}

std::optional<Field> field_in(const Expr& e) {
  if (!e->dtype.is_integer() || e->dtype.bits > 64) return std::nullopt;
  if (e.as<Load>()) {
    if (e->dtype.bits > kWordBits) return std::nullopt;
    const int64_t sign = e->dtype.is_signed() ? int64_t{1} << (e->dtype.bits - 1) : 0;
    return Field{e, 0, e->dtype.bits, sign, sign};
  }
  if (const auto* conversion = e.as<Cast>()) {
    auto field = field_in(conversion->value);
    if (!field) return std::nullopt;
    const arith::Interval range{-field->bias, (int64_t{1} << field->bits) - 1 - field->bias};
    if (range.fits(e->dtype)) return field;
    auto low = field->bits >= e->dtype.bits ? field->only_low(e->dtype.bits) : std::nullopt;
    if (low && e->dtype.is_signed()) low->flips = low->bias = int64_t{1} << (low->bits - 1);
    return low;
  }
  const auto* op = e.as<Binary>();
  if (!op || !as_int(op->b) || as_int(op->b) < 0) return std::nullopt;
  const int64_t number = as_int(op->b).value_or(0);
  if (const auto top = op->op == BinaryOp::kShiftRight ? field_at_top(op->a) : std::nullopt) {
    const bool drops_zeros = as_int(op->a.as<Binary>()->b) <= number;
    return drops_zeros ? top->without_low(number) : std::nullopt;
  }
  auto field = field_in(op->a);
  if (!field) return std::nullopt;
  const auto as_power = [](int64_t n) {
    return std::has_single_bit(static_cast<uint64_t>(n))
               ? std::countr_zero(static_cast<uint64_t>(n))
               : -1;
  };
  switch (op->op) {
    case BinaryOp::kShiftRight: return field->without_low(number);
    case BinaryOp::kFloorDiv: return field->without_low(as_power(number));
    case BinaryOp::kAnd: return field->only_low(as_power(number + 1));
    case BinaryOp::kFloorMod: return field->only_low(as_power(number));
    case BinaryOp::kXor:
      field->flips ^= number;
      return field->is_unsigned() && number >> field->bits == 0 ? field : std::nullopt;
    default: return std::nullopt;
  }
}

/// Fields of one width and encoding. `positions` are their bit offsets, with the loads laid end to
/// end in the order of their first use.
struct Fields {
  Field first;
  Exprs sources;
  std::vector<int64_t> positions;

  static std::optional<Fields> of(const Exprs& values) {
    Fields all;
    for (const Expr& value : values) {
      const auto field = field_in(value);
      if (!field) return std::nullopt;
      if (all.sources.empty()) all.first = *field;
      const Field& first = all.first;
      if (std::tie(field->bits, field->flips, field->bias, field->source->dtype) !=
          std::tie(first.bits, first.flips, first.bias, first.source->dtype))
        return std::nullopt;
      const auto known = std::ranges::find_if(
          all.sources, [&](const Expr& source) { return same(source, field->source); });
      all.positions.push_back((known - all.sources.begin()) * first.source->dtype.bits +
                              field->shift);
      if (known == all.sources.end()) all.sources.push_back(field->source);
    }
    return all;
  }

  /// The index of the field that starts at this bit, or the number of fields if none does.
  int64_t at(int64_t position) const {
    return std::ranges::find(positions, position) - positions.begin();
  }
};

/// Groups the iterations of `loop` by the word that holds their fields. `block` has the fields of
/// some consecutive iterations, which fill whole words. The fields of one word need not belong to
/// consecutive iterations.
std::optional<Grouped> by_words(const Nest& stage, const Loop& loop, const Fields& block) {
  const int64_t count = kWordBits / block.first.bits;
  const int64_t span = std::ssize(block.positions);
  const int64_t words = span / count;
  Grouped steps = Grouped::in_order(stage, loop, count);
  const Expr first = steps.loop.var / words * span +
                     steps.loop.var % words * (words > 1 ? block.at(kWordBits) : 0);
  std::vector<bool> is_taken(span);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t offset = block.at(i * block.first.bits);
    steps.points[i] = first + offset;
    for (int64_t word = 0; word < words; ++word) {
      const int64_t step = offset + word * block.at(kWordBits);
      if (step >= span || is_taken[step]) return std::nullopt;
      is_taken[step] = true;
    }
  }
  return steps;
}

/// Adds to `found` the maximal subexpressions of `e` that `hoist_rows` is to hoist.
void collect_rows(const Expr& e, const Grouped& steps, const Loops& columns, Exprs& found) {
  if (!uses(e, steps.loop.var) || !contains<Load>(e)) return;
  if (!uses_any(e, columns)) {
    const auto is_same = [&](const Expr& known) { return same(known, e); };
    const bool is_plain =
        is_load(e) && reads_in(e, steps.stage)[0].is_nearly_dense_along(steps.loop.var);
    if (!is_plain && !slides(e, steps.stage) && std::ranges::none_of(found, is_same))
      found.push_back(e);
  } else if (!is_load(e) && !as_call(e, Intrinsic::kIfThenElse)) {
    for_each_child(*e, [&](const Node& child) {
      collect_rows(static_cast<const ExprNode*>(&child), steps, columns, found);
    });
  }
}

Expr replaced(const Expr& e, const Exprs& parts, const Exprs& replacements) {
  for (size_t i = 0; i < parts.size(); ++i) {
    if (same(e, parts[i])) return replacements[i];
  }
  return downcast<ExprNode>(map_children(e, [&](const NodeRef& child) -> NodeRef {
    return child.as<ExprNode>() ? replaced(downcast<ExprNode>(child), parts, replacements) : child;
  }));
}

}  // namespace

Grouped Grouped::in_order(const Nest& stage, const Loop& replaced, int64_t count) {
  const Loop loop{copy_var(replaced.var), arith::simplify(ceil_div(replaced.extent, count))};
  Grouped steps{stage, loop, replaced, {}};
  steps.stage.loops[stage.position(replaced.var)] = loop;
  std::ranges::replace(steps.stage.reduction, replaced.var, loop.var);
  for (int64_t i = 0; i < count; ++i) steps.points.push_back(loop.var * count + i);
  return steps;
}

Exprs Grouped::values(const Expr& e) const {
  arith::Facts facts = stage.facts();
  const bool divides = is_int(arith::simplify(replaced.extent % std::ssize(points)), 0);
  return transformed(points, [&](const Expr& point) {
    const Expr value = substitute(e, {{replaced.var, point}});
    return arith::simplify(divides ? value : if_then_else(lt(point, replaced.extent), value, 0),
                           facts);
  });
}

Expr Grouped::invariant(const Expr& e) const {
  if (!uses(e, replaced.var)) return e;
  arith::Facts facts = stage.facts();
  const Exprs all = transformed(points, [&](const Expr& point) {
    return arith::simplify(substitute(e, {{replaced.var, point}}), facts);
  });
  const auto is_first = [&](const Expr& other) { return same(other, all[0]); };
  return std::ranges::all_of(all, is_first) ? all[0] : nullptr;
}

Expr Grouped::hoisted_to(const Loops& kept, const Expr& value) const {
  Exprs conditions;
  for (const Loop& other : stage.loops) {
    if (!has(vars_of(kept), other.var)) conditions.push_back(lt(0, other.extent));
  }
  return if_then_else(arith::simplify(all_of(conditions)), value, 0);
}

void Grouped::set_term(const Expr& term) {
  stage.body = with(*stage.body.as<Combine>(), [&](Combine& step) { step.values = {term}; });
}

std::optional<StoredFields> StoredFields::of(const Nest& stage, const Loop& loop,
                                             const Expr& integer) {
  // The most iterations after which the pattern of fields may repeat.
  constexpr int64_t kLongestBlock = 64;
  for (int64_t span = kWordBits / 8; span <= kLongestBlock; span *= 2) {
    if (!arith::can_prove(eq(loop.extent % span, 0))) break;
    const auto block = Fields::of(Grouped::in_order(stage, loop, span).values(integer));
    const int bits = block ? block->first.bits : 0;
    if (bits > 8 || !std::has_single_bit(static_cast<unsigned>(bits)) || span * bits < kWordBits)
      continue;
    const auto steps = by_words(stage, loop, *block);
    const auto fields = steps ? Fields::of(steps->values(integer)) : std::nullopt;
    if (!steps || !fields || fields->first.bits != bits) continue;
    bool is_in_order = true;
    for (int64_t i = 0; i < std::ssize(fields->positions); ++i)
      is_in_order &= fields->positions[i] == i * bits;
    if (!is_in_order) continue;
    const Expr word = fields->sources.size() == 1 ? reinterpret(kInt32, fields->sources[0])
                                                  : call(Intrinsic::kPack, fields->sources);
    return StoredFields{*steps, word ^ repeated(fields->first.flips, bits), bits,
                        fields->first.bias};
  }
  return std::nullopt;
}

Expr word_of(const Exprs& values, DType dtype, int64_t shift) {
  // If all elements have the same condition, it moves outside the pack, which can then be one load.
  const Call* first = as_call(values[0], Intrinsic::kIfThenElse);
  const auto chooses_alike = [&](const Expr& value) {
    const Call* choice = as_call(value, Intrinsic::kIfThenElse);
    return choice && same(choice->args[0], first->args[0]);
  };
  if (first && std::ranges::all_of(values, chooses_alike)) {
    const auto side = [&](size_t i) {
      return word_of(transformed(values, [&](const Expr& e) { return e.as<Call>()->args[i]; }),
                     dtype, shift);
    };
    return if_then_else(first->args[0], side(1), side(2));
  }
  // Adding half of the type's range is the same as flipping the top bit, which one xor does for the
  // whole word.
  const bool flips = std::abs(shift) == int64_t{1} << (dtype.bits - 1);
  Exprs elements = transformed(values, [&](const Expr& value) {
    const Expr shifted = flips || shift == 0 ? value : value + shift;
    const auto* widened = shifted.as<Cast>();
    const bool has_bits = widened && !dtype.is_float() && widened->value->dtype.is_integer() &&
                          widened->value->dtype.bits == dtype.bits;
    return has_bits ? widened->value : cast(dtype, shifted);
  });
  const DType common = elements[0]->dtype;
  for (Expr& element : elements) element = cast(common, element);
  const Expr word = call(Intrinsic::kPack, elements);
  return flips ? word ^ repeated(std::abs(shift), dtype.bits) : word;
}

int64_t repeated(int64_t value, int bits) {
  uint32_t word = 0;
  for (int position = 0; position < kWordBits; position += bits)
    word |= static_cast<uint32_t>(value) << position;
  return static_cast<int32_t>(word);
}

std::optional<Nest> hoist_rows(Grouped& steps, const Loops& columns) {
  const Expr term = steps.stage.body.as<Combine>()->values[0];
  Exprs parts;
  if (!columns.empty()) collect_rows(term, steps, columns, parts);
  if (parts.empty()) return std::nullopt;
  Loops loops = steps.stage.loops;
  std::erase_if(loops, [&](const Loop& loop) {
    return loop.var == steps.loop.var ||
           std::ranges::none_of(parts, [&](const Expr& e) { return uses(e, loop.var); });
  });
  loops.push_back(steps.loop);
  Exprs reads;
  Stmts stores;
  for (const Expr& part : parts) {
    const BufferRef buffer = make<Buffer>(buffers_read(part)[0]->name + "_words", part->dtype,
                                          extents_of(loops), "global");
    stores.push_back(store(buffer, point_of(loops), steps.hoisted_to(loops, part)));
    reads.push_back(load(buffer, point_of(loops)));
  }
  steps.set_term(replaced(term, parts, reads));
  Nest rows = make_map_stage(steps.stage.name + "_words", loops, sequence(stores));
  rows.renew_loops(0);
  return rows;
}

}  // namespace tenloom::graph
