// Wraps reference-counted C++ objects for Python. Each is held by an instance of a class that the
// Python package registers, and that derives from one of the bound classes.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <string_view>

#include "gil.h"
#include "runtime/small_array.h"
#include "tenloom/dtype.h"
#include "tenloom/function.h"
#include "tenloom/module.h"
#include "tenloom/tensor.h"

namespace nb = nanobind;

namespace tenloom::python {

template <class T>
struct Holder {
  Ref<T> ref;
};

/// The class or function that the Python package registered under this name.
nb::handle registered(std::string_view name);

template <class T>
nb::object wrap_as(nb::handle type, Ref<T> ref) {
  nb::object instance = nb::inst_alloc(type);
  new (nb::inst_ptr<Holder<T>>(instance)) Holder<T>{std::move(ref)};
  nb::inst_mark_ready(instance);
  return instance;
}

/// The reference that `object` holds, or null if it does not hold a `T`.
template <class T>
Ref<T>* held(nb::handle object) {
  if (!nb::isinstance<Holder<T>>(object) || !nb::inst_ready(object)) return nullptr;
  return &nb::inst_ptr<Holder<T>>(object)->ref;
}

/// Borrowed references to the items of a tuple or a list. They are copied out, since the stable ABI
/// gives them only one at a time.
class Items : public SmallArray<PyObject*, 16> {
 public:
  explicit Items(nb::handle sequence) : Items(sequence.ptr(), PyTuple_Check(sequence.ptr())) {}

 private:
  Items(PyObject* sequence, bool is_tuple) : SmallArray(static_cast<size_t>(Py_SIZE(sequence))) {
    for (Py_ssize_t i = 0; PyObject*& item : *this)
      item = is_tuple ? PyTuple_GetItem(sequence, i++) : PyList_GetItem(sequence, i++);
  }
};

/// Calls Python with these arguments, and throws what it raises.
inline nb::object call_with(nb::handle function, std::span<PyObject* const> arguments) {
  PyObject* result = call_python(function.ptr(), arguments.data(), arguments.size());
  if (!result) nb::raise_python_error();
  return nb::steal(result);
}

/// Keeps a Python object alive. It may be dropped on any thread, and after Python has ended.
std::shared_ptr<PyObject> keep(nb::handle object);

/// Sets Python's error indicator from the C++ exception that is being handled.
void raise_in_python() noexcept;

/// Runs `body` in a callback of Python's C API. If it throws, sets Python's error and returns
/// `failed`.
template <class Result, class Body>
Result for_python(Result failed, const Body& body) noexcept {
  try {
    return body();
  } catch (...) {
    raise_in_python();
    return failed;
  }
}

void bind_objects(nb::module_& m);
void bind_device(nb::module_& m);
void bind_tensors(nb::module_& m);
void bind_functions(nb::module_& m);
void bind_dispatch(nb::module_& m);
void bind_xla(nb::module_& m);
void bind_files(nb::module_& m);
void bind_ir(nb::module_& m);
void bind_passes(nb::module_& m);
void bind_schedules(nb::module_& m);
void bind_stages(nb::module_& m);
void bind_te(nb::module_& m);
void bind_typing(nb::module_& m);
void bind_compiler(nb::module_& m);
void bind_models(nb::module_& m);

}  // namespace tenloom::python

// NOLINTBEGIN(readability-identifier-naming)
namespace nanobind::detail {

template <>
struct type_caster<tenloom::DType> {
  NB_TYPE_CASTER(tenloom::DType, const_name("tenloom.runtime._dtype.DataType"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      value = tenloom::DType::parse(nanobind::cast<std::string_view>(source));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static handle from_cpp(tenloom::DType dtype, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return tenloom::python::for_python(
        handle(), [&] { return tenloom::python::registered("DataType")(dtype.name()).release(); });
  }
};

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TENLOOM_HELD_CASTER(Class, python_name)                                              \
  template <>                                                                                \
  struct type_caster<tenloom::Ref<tenloom::Class>> {                                         \
    NB_TYPE_CASTER(tenloom::Ref<tenloom::Class>, const_name(python_name))                    \
    bool from_python(handle source, uint32_t, cleanup_list*) noexcept {                      \
      const auto* ref = tenloom::python::held<tenloom::Class>(source);                       \
      if (ref) value = *ref;                                                                 \
      return ref != nullptr;                                                                 \
    }                                                                                        \
    static handle from_cpp(const Value& ref, rv_policy, cleanup_list*) noexcept {            \
      return tenloom::python::for_python(handle(), [&] {                                     \
        if (!ref) return none().release();                                                   \
        return tenloom::python::wrap_as(tenloom::python::registered(#Class), ref).release(); \
      });                                                                                    \
    }                                                                                        \
  };

TENLOOM_HELD_CASTER(Tensor, "tenloom.runtime._tensor.Tensor")
TENLOOM_HELD_CASTER(Function, "tenloom.runtime.module.Function")
TENLOOM_HELD_CASTER(Module, "tenloom.runtime.module.Module")
#undef TENLOOM_HELD_CASTER

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
