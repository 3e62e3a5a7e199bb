// Bindings for the type promotion rules of NumPy, PyTorch and JAX.

#include "nodes.h"
#include "te/typing/arithmetic.h"

/// A Python expression carries the rest of a Typed as two attributes.
// NOLINTBEGIN(readability-identifier-naming)
template <>
struct nanobind::detail::type_caster<tenloom::te::Typed> {
  NB_TYPE_CASTER(tenloom::te::Typed, tenloom::python::python_name<tenloom::ir::ExprNode>())

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const object precise = getattr(source, "_precise", none());
    return try_cast(source, value.value) &&
           try_cast(getattr(source, "_strength", none()), value.strength) &&
           (precise.is_none() || try_cast(precise, value.precise));
  }

  static handle from_cpp(const Value& typed, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return tenloom::python::for_python(handle(), [&] {
      object e = tenloom::python::wrap_node(typed.value);
      e.attr("_strength") = typed.strength;
      e.attr("_precise") = tenloom::python::wrap_node(typed.precise);
      return e.release();
    });
  }
};
// NOLINTEND(readability-identifier-naming)

namespace tenloom::python {
namespace {

using ir::BinaryOp;
using ir::enum_named;
using ir::Intrinsic;
using te::Arithmetic;
using te::Promotion;
using te::Typed;

/// Wraps an operation as a method of Promotion. The method's first argument is a Python callable
/// that serves as Arithmetic::RequireFit.
template <class... Args>
auto method_of(Typed (*operation)(const Arithmetic&, Args...)) {
  return [operation](const Promotion& promotion, const nb::callable& require_fit, Args... args) {
    const auto require = [&](const Typed& number, DType dtype, bool wraps) {
      require_fit(number, dtype, wraps);
    };
    return operation(Arithmetic(promotion, require), args...);
  };
}

Typed binary(const Arithmetic& rules, std::string_view op, const Typed& a, const Typed& b) {
  return rules.binary(enum_named<BinaryOp>(op), a, b);
}

Typed divide(const Arithmetic& rules, const Typed& a, const Typed& b) { return rules.divide(a, b); }

Typed call(const Arithmetic& rules, std::string_view op, const std::vector<Typed>& operands) {
  return rules.call(enum_named<Intrinsic>(op), operands);
}

Typed choose(const Arithmetic& rules, std::string_view op, const ir::Expr& condition,
             const Typed& a, const Typed& b) {
  return rules.choose(enum_named<Intrinsic>(op), condition, a, b);
}

Typed negate(const Arithmetic& rules, const Typed& x) { return rules.negate(x); }

}  // namespace

void bind_typing(nb::module_& m) {
  nb::enum_<te::Library>(m, "Library")
      .value("NUMPY", te::Library::kNumPy)
      .value("PYTORCH", te::Library::kPyTorch)
      .value("JAX", te::Library::kJax);
  nb::enum_<te::Strength>(m, "Strength")
      .value("NUMBER", te::Strength::kNumber)
      .value("WEAK", te::Strength::kWeak)
      .value("SCALAR", te::Strength::kScalar)
      .value("DATA", te::Strength::kData);
  nb::class_<Promotion>(m, "Promotion")
      .def(nb::init<te::Library, DType, DType>())
      .def_ro("library", &Promotion::library)
      .def_ro("default_int", &Promotion::default_int)
      .def_ro("default_float", &Promotion::default_float)
      .def_prop_ro("types_numpy_scalars", &Promotion::types_numpy_scalars)
      .def_prop_ro("demotes_rank_zero", &Promotion::demotes_rank_zero)
      .def_prop_ro("has_weak_arrays", &Promotion::has_weak_arrays)
      .def_prop_ro("updates_in_place", &Promotion::updates_in_place)
      .def("default_like", &Promotion::default_like)
      .def("quotient", &Promotion::quotient)
      .def("total", &Promotion::total)
      .def("running_total", &Promotion::running_total)
      .def("common_dtype",
           [](const Promotion& self, const std::vector<Typed>& operands) {
             return te::common_type(self, operands).dtype;
           })
      .def("binary", method_of(binary))
      .def("divide", method_of(divide))
      .def("call", method_of(call))
      .def("choose", method_of(choose))
      .def("negate", method_of(negate));
  m.def("kind_of", &te::kind_of);
  m.def("as_number", &te::as_number);
  m.def("rounded", &te::rounded);
  m.def("converted", &te::converted);
}

}  // namespace tenloom::python
