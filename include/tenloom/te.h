// Tensor expressions in C++. They mean what they do in Python, where `/` on integers is an error.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenloom/dtype.h"
#include "tenloom/error.h"
#include "tenloom/object.h"

namespace tenloom::te {

/// A reference to an immutable node of the compiler's IR.
class Handle {
 public:
  /// Not part of the public API.
  const Ref<const Object>& node() const { return node_; }
  std::string script() const;

 protected:
  explicit Handle(Ref<const Object> node) : node_(std::move(node)) {}

 private:
  Ref<const Object> node_;
};

class Expr : public Handle {
 public:
  /// A constant of the C++ type's own dtype: 0.5 is a float64, and 0.5F a float32.
  Expr(bool value);
  Expr(int32_t value);
  Expr(int64_t value);
  Expr(float value);
  Expr(double value);

  DType dtype() const;
  Expr astype(DType dtype) const;

 private:
  friend struct Nodes;
  explicit Expr(Ref<const Object> node) : Handle(std::move(node)) {}
};

using Exprs = std::vector<Expr>;

/// An axis to reduce over. In an expression it stands for its variable.
class Axis : public Expr {
 public:
  Axis(const Expr& begin, const Expr& end, std::string name = "rv");

 private:
  friend struct Nodes;
  explicit Axis(const Ref<const Object>& axis);

  Ref<const Object> axis_;
};

class Tensor : public Handle {
 public:
  Exprs shape() const;
  DType dtype() const;

  Expr at(const Exprs& indices) const;
  template <class... Indices>
  Expr operator()(const Indices&... indices) const {
    return at(Exprs{Expr(indices)...});
  }

 private:
  friend struct Nodes;
  explicit Tensor(Ref<const Object> node) : Handle(std::move(node)) {}
};

/// A size that each call takes from its tensors, or a scalar parameter.
Expr var(std::string name, DType dtype = kInt32);
Tensor placeholder(const Exprs& shape, DType dtype = kFloat32, std::string name = "placeholder");

/// The tensor whose element at each point is what `formula` makes of the point's indices.
Tensor compute_from_indices(const Exprs& shape, const std::function<Expr(const Exprs&)>& formula,
                            std::string name = "compute");

/// Like compute_from_indices, for a formula that takes one parameter for each axis.
template <class Formula>
Tensor compute(const Exprs& shape, Formula formula, std::string name = "compute") {
  const auto spread =
      [&]<class Result, class... Indices>(const std::function<Result(Indices...)>& typed) {
        return compute_from_indices(
            shape,
            [&](const Exprs& indices) {
              if (indices.size() != sizeof...(Indices)) {
                throw Error(ErrorKind::kValue,
                            "compute: the formula needs one parameter for each axis");
              }
              return [&]<size_t... D>(std::index_sequence<D...>) -> Expr {
                return typed(indices[D]...);
              }(std::index_sequence_for<Indices...>());
            },
            std::move(name));
      };
  return spread(std::function(std::move(formula)));
}

Expr sum(const Expr& value, const std::vector<Axis>& axes);
Expr min(const Expr& value, const std::vector<Axis>& axes);
Expr max(const Expr& value, const std::vector<Axis>& axes);

Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr floordiv(const Expr& a, const Expr& b);
Expr floormod(const Expr& a, const Expr& b);
/// Evaluates only the side that it takes.
Expr if_then_else(const Expr& condition, const Expr& a, const Expr& b);
/// A scalar function by its name, such as "exp", "abs" or "pow".
Expr call(std::string_view function, const Exprs& args);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);
Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator!(const Expr& a);

}  // namespace tenloom::te
