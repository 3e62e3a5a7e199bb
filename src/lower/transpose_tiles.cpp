// Transposes a square tile in registers, in place of a gather for each row.
//
//     unrolled i in 8:                      v[0..7] = the 8 rows of A, as vectors
//       vectorized j in 8:             ->   3 rounds of shuffles of pairs of v
//         B[i * n + j] = A[j * m + i]       the 8 rows of B = v[0..7]
#include <bit>

#include "arith/polynomial.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/work.h"
#include "lower/passes.h"
#include "lower/shuffles.h"

namespace tenloom::lower {

using namespace ir;

namespace {

/// Whether `index` has a stride of one along `dense`, and is linear in `other`.
bool is_dense_along(const Expr& index, const VarRef& dense, const VarRef& other) {
  const arith::Polynomial position = arith::Polynomial::of(index);
  const auto line = position.linear_in(dense);
  return !index->is_volatile && line && line->slope == 1 && position.linear_in(other);
}

/// The transposing copy as loads, shuffles and stores. Each round of shuffles swaps the
/// off-diagonal blocks, which are half the size of the previous round's.
Stmt by_shuffles(const Store& copy, const VarRef& row, const VarRef& lane, int size) {
  const Load& source = *copy.value.as<Load>();
  const auto vector_at = [&](const Expr& index, const VarRef& fixed, const VarRef& along,
                             int position) {
    return ramp(substitute(index, {{fixed, index_constant(position)}, {along, index_constant(0)}}),
                index_constant(1), size);
  };
  std::vector<std::pair<VarRef, Expr>> values;
  const auto named = [&](const Expr& value) -> Expr {
    return values.emplace_back(make_var("v", value->dtype), value).first;
  };
  Exprs vectors;
  for (int i = 0; i < size; ++i)
    vectors.push_back(named(load(source.buffer, {vector_at(source.indices[0], lane, row, i)})));
  for (int block = size / 2; block > 0; block /= 2) {
    for (int i = 0; i < size; ++i) {
      if ((i & block) != 0) continue;
      const Exprs pair{vectors[i], vectors[i + block]};
      for (const int second : {0, block}) {
        const auto pick = [&](int j) {
          const int start_of_source = (j & block) != 0 ? size : 0;
          return start_of_source + (j & ~block) + second;
        };
        vectors[i + second] = named(shuffled(pair, size, pick));
      }
    }
  }
  Stmts stores;
  for (int i = 0; i < size; ++i)
    stores.push_back(store(copy.buffer, {vector_at(copy.indices[0], row, lane, i)}, vectors[i]));
  Stmt code = sequence(stores);
  for (auto it = values.rbegin(); it != values.rend(); ++it)
    code = make<Bind>(it->first, it->second, code);
  return code;
}

}  // namespace

Stmt transpose_tiles(const Stmt& body) {
  return rewrite<For>(body, [](const For& rows) -> Stmt {
    const auto* lanes = rows.body.as<For>();
    if (rows.mode != LoopKind::kUnrolled || !lanes || lanes->mode != LoopKind::kVectorized)
      return nullptr;
    const auto* copy = lanes->body.as<Store>();
    const auto* source = copy ? copy->value.as<Load>() : nullptr;
    if (!source || source->buffer == copy->buffer || source->dtype.is_vector()) return nullptr;
    const int64_t size = as_int(rows.extent).value_or(0);
    const bool is_square_tile = size >= 2 && size <= kMaxTransposed &&
                                std::has_single_bit(static_cast<uint64_t>(size)) &&
                                is_int(lanes->extent, size);
    if (!is_square_tile) return nullptr;
    const bool transposes = is_dense_along(copy->indices[0], lanes->var, rows.var) &&
                            is_dense_along(source->indices[0], rows.var, lanes->var);
    if (!transposes) return nullptr;
    return by_shuffles(*copy, rows.var, lanes->var, static_cast<int>(size));
  });
}

}  // namespace tenloom::lower
