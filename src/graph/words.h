// Regroups the terms of a sum so that each iteration takes those of a 32-bit word.
//
//     for k: C += v(k)   ->   for t: C += v(4t) + v(4t + 1) + v(4t + 2) + v(4t + 3)
#pragma once

#include <optional>

#include "graph/constants.h"

namespace tenloom::graph {

/// A stage in which each iteration of `loop` stands for a group of iterations of the reduction loop
/// `replaced`.
struct Grouped {
  Nest stage;
  ir::Loop loop;
  ir::Loop replaced;
  ir::Exprs points;  // The value of `replaced` for each member of the group.

  /// Makes groups of `count` consecutive iterations. The last group may reach past the end.
  static Grouped in_order(const Nest& stage, const ir::Loop& replaced, int64_t count);

  /// `e` for each member of the group, and zero for any that is past the end.
  ir::Exprs values(const ir::Expr& e) const;
  /// The value of `e` if it is the same for all members of the group, and otherwise null.
  ir::Expr invariant(const ir::Expr& e) const;
  /// `value`, made safe for a stage that has only the loops `kept`. Its loads were proved to be in
  /// bounds only if the other loops are not empty, so it is guarded by that.
  ir::Expr hoisted_to(const ir::Loops& kept, const ir::Expr& value) const;
  void set_term(const ir::Expr& term);
};

/// Integers of at most 8 bits that are read as the bit fields of stored words.
struct StoredFields {
  Grouped steps;  // Each group is the fields of one word, the lowest first.
  ir::Expr word;  // Each of its fields is unsigned, and holds the integer plus `bias`.
  int bits = 0;
  int64_t bias = 0;

  /// Nothing unless `integer` is a bit field of a load, and the iterations of `loop` use every
  /// field of the words that they load.
  static std::optional<StoredFields> of(const Nest& stage, const ir::Loop& loop,
                                        const ir::Expr& integer);
};

/// The word that holds these values as elements of `dtype`, after `shift` is added to each.
ir::Expr word_of(const ir::Exprs& values, DType dtype, int64_t shift = 0);

/// `value` in each of a word's fields of `bits`.
int64_t repeated(int64_t value, int bits);

/// Hoists each part of the term that uses none of the loops `columns` into a buffer that is
/// contiguous along `steps.loop`, so that it is not computed again for each column. A part that is
/// a contiguous load already, or a sliding window, stays. Returns the stage that fills the buffers,
/// if there are any.
std::optional<Nest> hoist_rows(Grouped& steps, const ir::Loops& columns);

}  // namespace tenloom::graph
