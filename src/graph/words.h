// The steps of a sum, taken a word of 32 bits at a time.
#pragma once

#include <optional>

#include "graph/constants.h"

namespace tenloom::graph {

/// A stage in which one step of `loop` stands for several that a reduction loop had.
struct Grouped {
  Nest stage;
  ir::Loop loop;
  ir::Loop replaced;
  ir::Exprs points;  // Of the loop that is replaced, for each of those steps.

  /// With `count` neighbouring steps in each. The last group may reach past the end.
  static Grouped in_order(const Nest& stage, const ir::Loop& replaced, int64_t count);

  /// `e` at each of the steps, and zero at any past the end.
  ir::Exprs values(const ir::Expr& e) const;
  /// `e` if it is the same at all of the steps, and otherwise null.
  ir::Expr steady(const ir::Expr& e) const;
  /// `value`, for a stage that has only these of the loops. Its reads were shown to be in bounds
  /// only if the other loops are not empty.
  ir::Expr outside_of(const ir::Loops& kept, const ir::Expr& value) const;
  void set_term(const ir::Expr& term);
};

/// Integers of at most a byte, read where they are stored.
struct StoredFields {
  Grouped steps;  // Those whose fields share a word, the lowest first.
  ir::Expr word;  // With each field unsigned: the integer plus `bias`.
  int bits = 0;
  int64_t bias = 0;

  /// Nothing unless shifts and masks take `integer` out of loads, which steps of `loop` use up.
  static std::optional<StoredFields> of(const Nest& stage, const ir::Loop& loop,
                                        const ir::Expr& integer);
};

/// The word that holds these values as elements of `dtype`, after `shift` is added to each.
ir::Expr word_of(const ir::Exprs& values, DType dtype, int64_t shift = 0);

/// `value` in each of a word's fields of `bits`.
int64_t repeated(int64_t value, int bits);

/// Each part of the term that only data other than `columns` decides is computed once, with
/// `steps.loop` dense, unless it is a plain read already. Gives the stage that does so, if any.
std::optional<Nest> hoist_rows(Grouped& steps, const ir::Loops& columns);

}  // namespace tenloom::graph
