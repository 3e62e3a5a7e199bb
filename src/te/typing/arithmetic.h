// Operators as an array library means them, for the formulas of a jitted function.
#pragma once

#include "ir/function_ref.h"
#include "ir/nodes.h"
#include "te/typing/promotion.h"

namespace tenloom::te {

/// How much say an operand has in the dtype of a result.
enum class Strength : uint8_t {
  /// Made of Python's numbers, axes and sizes. Until it meets data it is worked as Python would:
  /// floats in 64 bits, and integers without wrapping.
  kNumber,
  kWeak,    // An element of a tensor of such numbers.
  kScalar,  // One of PyTorch's tensors of rank 0.
  kData,
};

struct Typed {
  ir::Expr value;
  Strength strength = Strength::kData;
  /// Unless null, the value before it was rounded to its dtype: the float64 of a number, or the
  /// float32 of a 16-bit float. It is what the next operation takes.
  ir::Expr precise = nullptr;

  DType dtype() const { return value->dtype; }
  const ir::Expr& unrounded() const { return precise ? precise : value; }
  bool is_number() const { return strength == Strength::kNumber; }
};

/// As one of Python's numbers. To what does not know of strengths, such a float is a float32.
Typed as_number(const ir::Expr& value);
Typed rounded(const ir::Expr& value, DType dtype, Strength strength);
Typed converted(DType dtype, const Typed& x);

struct Common {
  DType dtype;
  Strength strength{};
};
/// The strongest operands decide, unless weaker ones are of a higher kind.
Common common_type(const Promotion& promotion, const std::vector<Typed>& operands);

class Arithmetic {
 public:
  /// Fails unless an integer that meets data of `dtype` fits it. Only the trace knows the values of
  /// sizes. `wraps` says that the operator gives the same for all values that wrap to one.
  using RequireFit = ir::FunctionRef<void(const Typed& number, DType dtype, bool wraps)>;

  Arithmetic(const Promotion& promotion, RequireFit require_fit)
      : promotion_(promotion), require_fit_(require_fit) {}

  Typed binary(ir::BinaryOp op, const Typed& a, const Typed& b) const;
  /// Python's `/`.
  Typed divide(const Typed& a, const Typed& b) const;
  Typed call(ir::Intrinsic op, const std::vector<Typed>& operands) const;
  Typed choose(ir::Intrinsic op, const ir::Expr& condition, const Typed& a, const Typed& b) const;
  Typed negate(const Typed& x) const;

 private:
  enum class Character : uint8_t {
    kRounding,
    kModular,    // Modulo a power of two, it is the same whether an operand or the result wraps.
    kSelecting,  // It rounds nothing, and so has no need of more bits.
    kStepped,    // It jumps, and so must see the very values that the caller would.
  };
  static Character character_of(ir::BinaryOp op);
  static Character character_of(ir::Intrinsic op);

  /// An operation whose operands and result are all of one dtype.
  Typed applied(Character character, ir::FunctionRef<ir::Expr(const ir::Exprs&)> build,
                const std::vector<Typed>& operands, Common type) const;
  Typed compared(ir::BinaryOp op, const Typed& a, const Typed& b) const;
  /// A square, or an integer's power. Its value is null for any other.
  Typed by_multiplying(Typed base, const Typed& exponent, Common type) const;

  Promotion promotion_;
  RequireFit require_fit_;
};

}  // namespace tenloom::te
