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
  /// Unless empty, `intrinsic` adds only pairs of products, in 16 bits, and this adds those up.
  std::string_view widening = {};

  /// How many dots may add up in 16 bits, if no elements are further from zero than these. With
  /// none, the row would saturate.
  int64_t dots_in_16_bits(int64_t largest_a, int64_t largest_b) const {
    return INT16_MAX / (2 * largest_a * largest_b);
  }
  bool is_exact_for(int64_t largest_a, int64_t largest_b) const {
    return widening.empty() || dots_in_16_bits(largest_a, largest_b) > 0;
  }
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

/// `like_a` and `like_b` are constants of the elements' dtypes. One that is not zero says that no
/// element is further from zero.
Expr dot(const Expr& sum, const Expr& a, const Expr& b, const Expr& like_a, const Expr& like_b);
/// The greatest magnitude that such a constant allows.
int64_t largest_element(const Expr& like);

/// What a call of kPack or kDot means, in plain arithmetic.
Expr expanded_pack(const Call& pack);
Expr expanded_dot(const Call& dot);

/// The first load of a pack that only reads neighbouring elements, and so is one load of a word.
const Load* as_word_load(const Expr& e);
inline bool is_load(const Expr& e) { return e.as<Load>() || as_word_load(e); }

}  // namespace tenloom::ir
