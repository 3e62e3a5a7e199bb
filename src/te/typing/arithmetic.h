// Applies operators with the type promotion of NumPy, PyTorch or JAX, for the formulas of `jit`.
#pragma once

#include "ir/function_ref.h"
#include "ir/nodes.h"
#include "te/typing/promotion.h"

namespace tenloom::te {

/// An operand's priority in type promotion, from the weakest to the strongest.
enum class Strength : uint8_t {
  /// An expression of Python's numbers, axes and sizes. Until it meets data it is computed as
  /// Python would: floats in 64 bits, and integers without wrapping.
  kNumber,
  kWeak,    // An element of a weakly typed tensor, which is made of such numbers.
  kScalar,  // One of PyTorch's tensors of rank 0.
  kData,
};

struct Typed {
  ir::Expr value;
  Strength strength = Strength::kData;
  /// Unless null, the value before it was rounded to its dtype: the float64 of a number, or the
  /// float32 of a 16-bit float. The next operation takes this in place of `value`.
  ir::Expr precise = nullptr;

  DType dtype() const { return value->dtype; }
  const ir::Expr& unrounded() const { return precise ? precise : value; }
  bool is_number() const { return strength == Strength::kNumber; }
};

/// `value` as one of Python's numbers. Code that ignores strengths sees a float as a float32.
Typed as_number(const ir::Expr& value);
/// `value` cast to `dtype`, with the original kept as `precise`.
Typed rounded(const ir::Expr& value, DType dtype, Strength strength);
/// `x.astype(dtype)`.
Typed converted(DType dtype, const Typed& x);

struct Common {
  DType dtype;
  Strength strength{};
};
/// The type that the operands are promoted to. The strongest operands decide, unless weaker ones
/// are of a higher kind, as a Python float is beside an integer array.
Common common_type(const Promotion& promotion, const std::vector<Typed>& operands);

class Arithmetic {
 public:
  /// Fails unless a Python integer that meets data of `dtype` fits it. It is a callback because
  /// only the trace knows the values of sizes. `wraps` says that the operator is modular.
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
  /// How an operator depends on the precision of its operands.
  enum class OperatorClass : uint8_t {
    kRounding,       // It rounds its result, and so gains from more bits.
    kModular,        // On integers, wrapping an operand or the result gives the same.
    kSelecting,      // It rounds nothing, and so needs no more bits.
    kDiscontinuous,  // As floor is. It must see operands rounded as the library's are.
  };
  static OperatorClass class_of(ir::BinaryOp op);
  static OperatorClass class_of(ir::Intrinsic op);

  /// Converts the operands to `type`, or to a wider working type, and applies `build` to them.
  Typed applied(OperatorClass op_class, ir::FunctionRef<ir::Expr(const ir::Exprs&)> build,
                const std::vector<Typed>& operands, Common type) const;
  Typed compared(ir::BinaryOp op, const Typed& a, const Typed& b) const;
  /// A float's square or an integer's constant power, by repeated squaring. For any other power the
  /// result's value is null.
  Typed by_multiplying(Typed base, const Typed& exponent, Common type) const;

  Promotion promotion_;
  RequireFit require_fit_;
};

}  // namespace tenloom::te
