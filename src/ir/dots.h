// The instruction table: what each CPU and GPU has for sums of products of narrow elements. In
// every row a lane of 32 bits, a *word*, holds the elements of as many steps of the sum as fit.
#pragma once

#include <span>
#include <string_view>

#include "ir/nodes.h"
#include "ir/target.h"

namespace tenloom::ir {

inline constexpr int kWordBits = 32;

struct DotInstruction {
  std::string_view name;
  std::string_view feature;
  DType a;  // Of the elements.
  DType b;
  DType sum;
  int lanes;
  bool accumulates;  // Otherwise an addition follows it.
  std::string_view intrinsic;

  int depth() const { return kWordBits / a.bits; }
  /// The vector operations that add one dot to a sum.
  int operations() const { return accumulates ? 1 : 2; }
};

/// Those that the target has, the quickest first.
std::vector<const DotInstruction*> dot_instructions(const Target& target);
/// The quickest for a call of kDot, or null.
const DotInstruction* instruction_for(const Call& dot, const Target& target);

/// A GPU's, with which a team of threads adds a product of two small matrices to its sums.
struct MatrixInstruction {
  std::string_view name;
  int threads;
  DType a;
  DType b;
  DType sum;
  double rate;             // Its multiply-adds in a cycle of one processor.
  std::string_view types;  // As PTX spells them.

  int64_t rows() const { return threads / 2; }
  int64_t depth() const { return 8 * kWordBits / a.bits; }
  /// Otherwise its operands are in registers.
  bool reads_shared() const { return threads > kWarp; }
  /// Its place in the table.
  int64_t number() const;
};

std::vector<const MatrixInstruction*> matrix_instructions(const Gpu& gpu);
const MatrixInstruction& matrix_instruction(int64_t number);

/// As `call` builds them.
Expr checked_pack(Exprs elements);
Expr checked_dot(Exprs arguments);

Expr dot(const Expr& sum, const Expr& a, const Expr& b, DType like_a, DType like_b);

/// What a call of kPack or kDot means, in plain arithmetic.
Expr expanded_pack(const Call& pack);
Expr expanded_dot(const Call& dot);

/// The first load of a pack that only reads neighbouring elements, and so is one load of a word.
const Load* as_word_load(const Expr& e);
inline bool is_load(const Expr& e) { return e.as<Load>() || as_word_load(e); }

}  // namespace tenloom::ir
