// The instruction table: the dot product and matrix instructions of each CPU and GPU. In every row
// a 32-bit lane, a *word*, packs the narrow elements of as many consecutive reduction steps as fit.
#pragma once

#include <span>
#include <string_view>

#include "ir/nodes.h"
#include "ir/target.h"

namespace tenloom::ir {

inline constexpr int kWordBits = 32;

/// A CPU instruction that adds, in each lane, the dot product of two words to an accumulator.
struct DotInstruction {
  std::string_view name;
  std::string_view feature;
  DType a;  // The dtype of the first operand's elements.
  DType b;
  DType sum;
  int lanes;
  bool accumulates;  // Whether it adds to the sum itself, or needs a separate addition.
  std::string_view intrinsic;
  /// If this is set, `intrinsic` only adds pairs of products into 16 bits, and this second LLVM
  /// intrinsic adds those into 32 bits.
  std::string_view widening = {};

  /// How many dots can accumulate in 16 bits, given the largest magnitudes of the elements. Zero
  /// means that even one could saturate.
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

/// The dot instructions that the target has, fastest first.
std::vector<const DotInstruction*> dot_instructions(const Target& target);
/// The fastest instruction that computes a call of kDot exactly, or null if there is none.
const DotInstruction* instruction_for(const Call& dot, const Target& target);

/// A tensor core instruction: `threads` threads together add the product of two small matrices to
/// their accumulators.
struct MatrixInstruction {
  std::string_view name;
  int threads;
  DType a;
  DType b;
  DType sum;
  double rate;             // Multiply-adds per cycle on one multiprocessor.
  std::string_view types;  // The instruction's type suffix in PTX.

  int64_t rows() const { return threads / 2; }
  int64_t depth() const { return 8 * kWordBits / a.bits; }
  /// Whether it reads its operands from shared memory, and not from registers.
  bool reads_shared() const { return threads > kWarp; }
  /// Its row number in the table.
  int64_t number() const;
};

std::vector<const MatrixInstruction*> matrix_instructions(const Gpu& gpu);
const MatrixInstruction& matrix_instruction(int64_t number);

/// Check the arguments of kPack or kDot, and build the call. `call` delegates to these.
Expr checked_pack(Exprs elements);
Expr checked_dot(Exprs arguments);

/// `sum` plus the dot product of the words `a` and `b`. `like_a` and `like_b` are constants of the
/// elements' dtypes. A nonzero one is also an upper bound on the elements' magnitude.
Expr dot(const Expr& sum, const Expr& a, const Expr& b, const Expr& like_a, const Expr& like_b);
/// The largest magnitude of an element that a `like_a` or `like_b` constant allows.
int64_t largest_element(const Expr& like);

/// The portable expansions of kPack and kDot, in plain arithmetic.
Expr expanded_pack(const Call& pack);
Expr expanded_dot(const Call& dot);

/// If `e` packs loads of adjacent elements, and so is one load of a word, returns the first of
/// those loads. Otherwise returns null.
const Load* as_word_load(const Expr& e);
inline bool is_load(const Expr& e) { return e.as<Load>() || as_word_load(e); }

}  // namespace tenloom::ir
