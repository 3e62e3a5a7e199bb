// The fast path of a jitted function, for calls like one that Python has already traced.
//
// Python keeps a dict from keys to lists of routes. A key describes everything about a call's
// arguments but the values of its floats. A route is a cache entry, with its guards and its code.

#include <nanobind/stl/pair.h>

#include <array>
#include <bit>

#include "foreign.h"
#include "functions.h"
#include "numpy.h"
#include "pytorch.h"
#include "runtime/layout.h"
#include "runtime/small_array.h"

namespace tenloom::python {
namespace {

constexpr size_t kInlineOperands = 16;

// A route is a tuple that starts with these fields.
/// The float arguments that must match, as pairs of a leaf's position and its value.
constexpr size_t kRouteFloats = 0;
/// The position of each operand, among the call's leaves followed by the route's constants.
constexpr size_t kRoutePositions = 1;
constexpr size_t kRouteConstants = 2;
/// A callable that takes the operands and returns a tuple of outputs.
constexpr size_t kRouteRun = 3;
/// A callable that builds the result from that tuple, or None if the result is its first item.
constexpr size_t kRouteRebuild = 4;
/// A predicate on the operands, or None if the route accepts any.
constexpr size_t kRouteAccepts = 5;
/// The Python state that the trace read, each item as (function, arguments, value returned).
constexpr size_t kRouteReads = 6;

/// A kernel, with a way to allocate each of its outputs: a function and its arguments.
struct Launcher {
  Ref<Function> kernel;
  std::vector<std::pair<nb::object, nb::tuple>> allocators;

  nb::object operator()(std::span<PyObject* const> operands) const {
    nb::object outputs = nb::steal(PyTuple_New(std::ssize(allocators)));
    const SmallArray<PyObject*, kInlineOperands> all(operands.size() + allocators.size());
    std::ranges::copy(operands, all.begin());
    for (size_t i = 0; i < allocators.size(); ++i) {
      const auto& [allocate, arguments] = allocators[i];
      PyObject* output = call_with(allocate, Items(arguments)).release().ptr();
      PyTuple_SetItem(outputs.ptr(), static_cast<Py_ssize_t>(i), output);
      all[operands.size() + i] = output;
    }
    call_kernel(*kernel, *kernel->signature(), all);
    return outputs;
  }
};

/// Flattens a call's arguments into leaves, and computes its key. A call that does not fit the
/// fixed buffers gets no key.
class CallKey {
 public:
  CallKey(nb::handle args, nb::handle kwargs) { is_complete_ = add(args) && add(kwargs); }

  /// None if the call has no key.
  nb::object key() const {
    if (!is_complete_ || (has_torch_ && !pytorch::is_eager())) return nb::none();
    return nb::bytes(words_.data(), word_count_ * sizeof(int64_t));
  }
  std::span<PyObject* const> leaves() const { return {leaves_.data(), leaf_count_}; }

 private:
  bool put(int64_t word) {
    if (word_count_ == words_.size()) return false;
    words_[word_count_++] = word;
    return true;
  }
  bool put_identity(const void* object) { return put(reinterpret_cast<int64_t>(object)); }

  bool put_text(PyObject* text) {
    if (!PyUnicode_CheckExact(text)) return put(-1) && put_identity(text);
    const Py_ssize_t length = PyUnicode_GetLength(text);
    bool fits = put(length);
    for (Py_ssize_t i = 0; fits && i < length; ++i) fits = put(PyUnicode_ReadChar(text, i));
    return fits;
  }

  bool add(nb::handle object) {
    PyObject* raw = object.ptr();
    if (!put_identity(Py_TYPE(raw))) return false;
    if (PyTuple_Check(raw) || PyList_Check(raw)) {
      if (std::cmp_greater(Py_SIZE(raw), words_.size())) return false;
      const Items items(object);
      return put(std::ssize(items)) &&
             std::ranges::all_of(items, [this](PyObject* item) { return add(item); });
    }
    if (PyDict_CheckExact(raw)) {
      const auto add_entry = [this](const auto& entry) {
        return put_text(entry.first.ptr()) && add(entry.second);
      };
      const auto entries = nb::borrow<nb::dict>(raw);
      if (!put(PyDict_Size(raw))) return false;
      for (const auto& entry : entries) {
        if (!add_entry(entry)) return false;
      }
      return true;
    }
    if (leaf_count_ == leaves_.size() || PyDict_Check(raw)) return false;
    leaves_[leaf_count_++] = raw;
    if (PyUnicode_Check(raw)) return put_text(raw);
    if (PyLong_CheckExact(raw)) {
      int overflow = 0;
      return put(PyLong_AsLongLongAndOverflow(raw, &overflow)) && overflow == 0;
    }
    if (pytorch::is_plain(object)) {
      has_torch_ = true;
      return put(pytorch::needs_gradient(object) ? 1 : 0) && add_tensor(object);
    }
    if (numpy::is_array(object) || held<Tensor>(object)) return add_tensor(object);
    return PyFloat_Check(raw) || put_identity(raw);
  }

  bool add_tensor(nb::handle object) {
    BorrowedTensor borrowed;
    try {
      const Any value = borrowed.borrow(object, false);
      const DLTensor& tensor = *value.dl_tensor();
      return put(std::bit_cast<int32_t>(tensor.dtype)) &&
             put(std::bit_cast<int64_t>(tensor.device)) && put(tensor.ndim) &&
             std::ranges::all_of(shape_of(tensor), [this](int64_t extent) { return put(extent); });
    } catch (const Error&) {
      return false;  // Python's slow path converts the argument or reports the error.
    }
  }

  std::array<int64_t, 1024> words_;
  std::array<PyObject*, 128> leaves_;
  size_t word_count_ = 0;
  size_t leaf_count_ = 0;
  bool has_torch_ = false;
  bool is_complete_ = false;
};

int64_t bits_of(PyObject* number) { return std::bit_cast<int64_t>(PyFloat_AsDouble(number)); }

nb::handle method_type;  // `types.MethodType`, set when the module is initialized.

/// Each attribute access creates a new bound method, so methods are compared by their parts.
bool is_same_method(nb::handle a, nb::handle b) {
  return a.type().is(method_type) && a.attr("__func__").is(b.attr("__func__")) &&
         a.attr("__self__").is(b.attr("__self__"));
}

/// Whether tracing would treat both values alike. Numbers, strings and tuples are compared by type
/// and value, and other objects by identity. Unlike `==`, this runs no Python code, and tells 0.0
/// from -0.0 and 1 from True.
bool is_same_value(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_Check(a)) return bits_of(a) == bits_of(b);
  if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a))
    return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  if (PyTuple_Check(a)) return std::ranges::equal(Items(a), Items(b), is_same_value);
  return is_same_method(a, b);
}

/// Whether each recorded read still returns the same value. A read that raises counts as changed.
bool reads_hold(nb::handle reads) {
  return std::ranges::all_of(Items(reads), [](PyObject* read) {
    const Items fields(read);
    PyObject* function = fields[0];
    PyObject* arguments = fields[1];
    PyObject* expected = fields[2];
    try {
      return is_same_value(call_with(function, Items(arguments)).ptr(), expected);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      return false;
    }
  });
}

/// Runs the route and returns its result, or returns null if one of its guards fails.
nb::object try_route(nb::handle route, std::span<PyObject* const> leaves) {
  const Items parts(route);
  const Items positions(parts[kRoutePositions]);
  const SmallArray<PyObject*, kInlineOperands> operands(positions.size());
  // The operands are kept alive, since another thread may clear a list that holds them while the
  // kernel runs.
  const SmallArray<nb::object, kInlineOperands> kept(positions.size());
  for (size_t i = 0; i < positions.size(); ++i) {
    const size_t position = PyLong_AsSize_t(positions[i]);
    operands[i] = position < leaves.size()
                      ? leaves[position]
                      : Items(parts[kRouteConstants])[position - leaves.size()];
    kept[i] = nb::borrow(operands[i]);
  }
  if (!reads_hold(parts[kRouteReads])) return {};
  if (parts[kRouteAccepts] != Py_None && !call_with(parts[kRouteAccepts], operands).is(Py_True))
    return {};
  const nb::object outputs = nb::isinstance<Launcher>(parts[kRouteRun])
                                 ? (*nb::inst_ptr<Launcher>(parts[kRouteRun]))(operands)
                                 : call_with(parts[kRouteRun], operands);
  if (parts[kRouteRebuild] != Py_None)
    return call_with(parts[kRouteRebuild], std::array{outputs.ptr()});
  return nb::borrow(Items(outputs)[0]);
}

nb::object dispatch(const nb::dict& routes, nb::handle args, nb::handle kwargs) {
  const CallKey call(args, kwargs);
  const auto float_matches = [&](PyObject* pair) {
    return bits_of(call.leaves()[PyLong_AsSize_t(Items(pair)[0])]) == bits_of(Items(pair)[1]);
  };
  if (const nb::object candidates = nb::borrow(PyDict_GetItem(routes.ptr(), call.key().ptr()))) {
    for (PyObject* route : Items(candidates)) {
      if (!std::ranges::all_of(Items(Items(route)[kRouteFloats]), float_matches)) continue;
      if (nb::object result = try_route(route, call.leaves())) return result;
    }
  }
  return nb::borrow(Py_NotImplemented);
}

}  // namespace

void bind_dispatch(nb::module_& m) {
  method_type = nb::object(nb::module_::import_("types").attr("MethodType")).release();
  nb::class_<Launcher>(m, "Launcher")
      .def(nb::init<Ref<Function>, decltype(Launcher::allocators)>())
      .def("__call__", [](const Launcher& self, const nb::args& operands) {
        return nb::borrow<nb::tuple>(self(Items(operands)));
      });
  m.def("call_key", [](nb::handle args, nb::handle kwargs) { return CallKey(args, kwargs).key(); });
  m.def("dispatch", &dispatch);
  m.def("reads_hold", [](const nb::tuple& reads) { return reads_hold(reads); });
  m.def(
      "is_same_value", [](nb::handle a, nb::handle b) { return is_same_value(a.ptr(), b.ptr()); },
      nb::arg("a").none(), nb::arg("b").none());
  m.def("torch_is_eager", &pytorch::is_eager);
}

}  // namespace tenloom::python
