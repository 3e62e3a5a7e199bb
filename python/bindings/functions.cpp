#include "functions.h"

#include <algorithm>
#include <array>

#include "foreign.h"
#include "interruptible.h"
#include "objects.h"
#include "runtime/arguments.h"
#include "runtime/gpu/driver.h"
#include "runtime/kernel.h"
#include "runtime/signature.h"
#include "runtime/small_array.h"
#include "runtime/text.h"
#include "runtime/timer.h"
#include "values.h"

namespace tenloom::python {
namespace {

constexpr size_t kInlineArguments = 8;

Any call_without_gil(const Function& function, Args args) {
  // The GIL is released even for short calls, since a kernel's workers may call back into Python.
  const WithoutGil released;
  return function.call(args);
}

Any kernel_argument(const Signature& signature, size_t position, nb::handle object,
                    BorrowedTensor& borrowed) {
  const Parameter& parameter = signature.parameters[position];
  try {
    if (!parameter.is_tensor) return to_any(object);
    Any tensor = borrowed.borrow(object, parameter.is_written);
    if (tensor.is_none())
      fail(ErrorKind::kType, "expected a tensor, got ", nb::inst_name(object).c_str());
    return tensor;
  } catch (const Error& error) {
    fail(error.kind(), about_argument(signature, position), error.what());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail(ErrorKind::kBuffer, about_argument(signature, position),
         "its library cannot share it: ", nb::str(error.value()).c_str());
  }
}

}  // namespace

Any call_kernel(const Function& kernel, const Signature& signature, std::span<PyObject*> objects) {
  const SmallArray<Any, kInlineArguments> args(objects.size());
  // With a wrong number of arguments, the call only serves to raise the runtime's error.
  if (objects.size() != signature.parameters.size()) return kernel.call(args);
  const SmallArray<BorrowedTensor, kInlineArguments> tensors(objects.size());
  for (size_t i = 0; i < objects.size(); ++i)
    args[i] = kernel_argument(signature, i, objects[i], tensors[i]);
  const auto lender = std::ranges::find_if(tensors, &BorrowedTensor::threads);
  const BorrowedThreads threads(lender == tensors.end() ? nullptr : lender->threads());
  const ForeignStreamScope order(
      args, gpu::has_streams(signature.device) && dynamic_cast<const Kernel*>(&kernel),
      [&](size_t i) { return tensors[i].stream(); });
  const auto report_writes = [&] {
    for (const BorrowedTensor& tensor : tensors) tensor.report_write();
  };
  Any result;
  try {
    result = call_without_gil(kernel, args);
  } catch (const RefusedCall&) {
    throw;
  } catch (...) {
    report_writes();
    throw;
  }
  report_writes();
  return result;
}

namespace {

PyObject* call(const Function& function, PyObject* tuple, PyObject* keywords) {
  if (keywords && PyDict_Size(keywords) > 0)
    fail(ErrorKind::kType, "expected positional arguments only");
  const CallInProgress in_progress(tuple);
  const Items objects(tuple);
  if (const Signature* signature = function.signature()) {
    return to_python(call_kernel(function, *signature, objects)).release().ptr();
  }
  const SmallArray<Any, kInlineArguments> args(objects.size());
  for (size_t i = 0; i < objects.size(); ++i) args[i] = to_any(objects[i]);
  const ForeignStreamScope order(args, false,
                                 [&](size_t i) { return work_stream(objects[i], args[i]); });
  return to_python(call_without_gil(function, args)).release().ptr();
}

const Function& callee(const Ref<Function>& function) { return *function; }
const Function& callee(const Ref<Module>& module) { return module->entry(); }

/// `__call__` is a type slot, since a method bound by nanobind would cost as much as a small
/// kernel.
template <class T>
const PyType_Slot* call_slots() {
  const ternaryfunc slot = [](PyObject* self, PyObject* tuple, PyObject* keywords) {
    return for_python<PyObject*>(nullptr, [&] {
      if (!nb::inst_ready(self)) fail(ErrorKind::kType, "this object was not made by Tenloom");
      return call(callee(nb::inst_ptr<Holder<T>>(self)->ref), tuple, keywords);
    });
  };
  static const std::array<PyType_Slot, 2> slots{
      {{Py_tp_call, reinterpret_cast<void*>(slot)}, {0, nullptr}}};
  return slots.data();
}

}  // namespace

void bind_functions(nb::module_& m) {
  const nb::class_<Holder<Function>> function(m, "Function",
                                              nb::type_slots(call_slots<Function>()));

  m.def("register_global", &register_global);
  m.def("find_global", &find_global,
        nb::sig("def find_global(name: str, /) -> tenloom.runtime.module.Function | None"));
  m.def("remove_global", &remove_global);
  m.def("global_names", &global_names);
  m.def("make_timer", &make_timer);

  using Self = Holder<Module>;
  nb::class_<Self>(m, "Module", nb::type_slots(call_slots<Module>()))
      .def("_function_names", [](const Self& self) { return self.ref->function_names(); })
      .def("_get", [](const Self& self, std::string_view name) { return self.ref->get(name); })
      .def("_source", [](const Self& self, const std::string& format) {
        const std::string code =
            interruptibly([module = self.ref, format] { return module->source(format); });
        return nb::bytes(code.data(), code.size());
      });

  m.def(
      "convert", [](nb::handle value) { return to_python(to_any(value)); }, nb::arg("value").none(),
      nb::sig("def convert(value: object) -> typing.Any"),
      "A value as it would come back from a function: a list as an Array, a dict as a Map, a "
      "callable as a Function and any library's tensor as a Tensor.");
}

}  // namespace tenloom::python
