#include "values.h"

#include <vector>

#include "foreign.h"
#include "nodes.h"
#include "runtime/memory.h"
#include "runtime/text.h"

namespace tenloom::python {
namespace {

/// Makes a list that holds itself raise RecursionError.
class NestingGuard {
 public:
  NestingGuard() {
    if (Py_EnterRecursiveCall(" while passing a value through a function") != 0)
      throw nb::python_error();
  }
  NestingGuard(const NestingGuard&) = delete;
  NestingGuard& operator=(const NestingGuard&) = delete;
  ~NestingGuard() { Py_LeaveRecursiveCall(); }
};

Any integer(nb::handle number) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow == 0) return value;
  const uint64_t large = PyLong_AsUnsignedLongLong(number.ptr());
  if (!PyErr_Occurred()) return large;
  PyErr_Clear();
  fail(ErrorKind::kValue, "expected an integer that fits in 64 bits");
}

bool is_instance(nb::handle object, std::string_view name) {
  return PyObject_IsInstance(object.ptr(), registered(name).ptr()) == 1;
}

struct Opaque final : Object {
  explicit Opaque(nb::handle object) : kept(keep(object)) {}
  ObjectTag tag() const override { return ObjectTag::kOpaque; }
  std::shared_ptr<PyObject> kept;
};

thread_local PyObject* current_arguments = nullptr;

/// Lends borrowed tensors to a Python callback for one call. A tensor that Python still refers to
/// afterwards is replaced by a copy. Arrays over its memory, as in a traceback, cannot be
/// redirected, so they keep that memory from being freed.
class Loans {
 public:
  Loans() = default;
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans() {
    for (const nb::object& lent : tensors_) {
      if (Py_REFCNT(lent.ptr()) == 1) continue;
      Ref<Tensor>& tensor = *held<Tensor>(lent);
      try {
        tensor = tensor->clone(tensor->device());
      } catch (const std::exception&) {
        tensor = Tensor::empty({0}, tensor->dtype());
      }
    }
  }

  nb::object lend(const Any& value) {
    if (value.tag() != kTenloomDLTensor) return to_python(value);
    const DLTensor& view = *value.dl_tensor();
    std::shared_ptr<const void> owner = share_scratch(view.data);
    if (!owner && current_arguments) owner = keep(current_arguments);
    return tensors_.emplace_back(nb::cast(make_ref<Tensor>(view, owner, value.is_read_only())));
  }

 private:
  std::vector<nb::object> tensors_;
};

Ref<Function> callback(nb::handle callable) {
  return Function::create([function = keep(callable)](Args args) {
    if (!Py_IsInitialized())
      fail(ErrorKind::kRuntime, "a Python function was called after Python ended");
    const WithGil gil;
    Loans loans;
    nb::list arguments;
    for (const Any& arg : args) arguments.append(loans.lend(arg));
    return to_any(call_with(function.get(), Items(arguments)));
  });
}

Any container(nb::handle object) {
  const NestingGuard guard;
  if (PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())) {
    std::vector<Any> items;
    for (const nb::handle item : object) items.push_back(to_any(item));
    return make_ref<List>(std::move(items));
  }
  std::vector<std::pair<Any, Any>> entries;
  for (const nb::handle entry : object.attr("items")())
    entries.emplace_back(to_any(entry[0]), to_any(entry[1]));
  return make_ref<Dict>(std::move(entries));
}

nb::object from_object(const Any& value) {
  const NestingGuard guard;
  nb::list items;
  switch (value.object()->tag()) {
    case ObjectTag::kString: return nb::cast(value.as_text());
    case ObjectTag::kBytes:
      return nb::bytes(value.as<Bytes>()->value.data(), value.as<Bytes>()->value.size());
    case ObjectTag::kTensor: return nb::cast(value.as<Tensor>());
    case ObjectTag::kFunction: return nb::cast(value.as<Function>());
    case ObjectTag::kModule: return nb::cast(value.as<Module>());
    case ObjectTag::kNode: return wrap_node(value.as<const ir::Node>());
    case ObjectTag::kOpaque:
      return nb::borrow(static_cast<const Opaque*>(value.object())->kept.get());
    case ObjectTag::kList:
      for (const Any& item : value.get_if<List>()->value) items.append(to_python(item));
      return registered("Array")(items);
    case ObjectTag::kDict:
      for (const auto& [key, item] : value.get_if<Dict>()->value) {
        items.append(nb::make_tuple(to_python(key), to_python(item)));
      }
      return registered("Map")(items);
  }
  bug("an object has an unknown tag");
}

}  // namespace

CallInProgress::CallInProgress(nb::handle arguments)
    : outer_(std::exchange(current_arguments, arguments.ptr())) {}

CallInProgress::~CallInProgress() { current_arguments = outer_; }

Any to_any(nb::handle object) {
  PyObject* raw = object.ptr();
  if (object.is_none()) return {};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return integer(object);
  if (PyFloat_Check(raw)) return PyFloat_AsDouble(raw);
  if (PyUnicode_Check(raw)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(raw, &size);
    if (!text) throw nb::python_error();
    if (!PyUnicode_CheckExact(raw) && is_instance(object, "DataType")) return DType::parse(text);
    return std::string(text, size);
  }
  if (PyBytes_Check(raw) || PyByteArray_Check(raw)) {
    const nb::bytes bytes(object);
    return make_ref<Bytes>(std::string(bytes.c_str(), bytes.size()));
  }
  if (PyList_Check(raw) || PyTuple_Check(raw) || PyDict_Check(raw)) return container(object);
  if (const auto* node = held<const ir::Node>(object)) return *node;
  if (const auto* function = held<Function>(object)) return *function;
  if (const auto* module = held<Module>(object)) return *module;
  if (nb::isinstance<Device>(object)) return nb::cast<Device>(object);
  if (Ref<Tensor> tensor = import_tensor(object)) return tensor;
  if (is_instance(object, "numpy_scalar")) {
    const nb::object item = object.attr("item")();
    if (!is_instance(item, "numpy_scalar")) return to_any(item);
  }
  if (is_instance(object, "pointer")) {
    const nb::object address = object.attr("value");
    return address.is_none() ? nullptr : PyLong_AsVoidPtr(address.ptr());
  }
  if (is_instance(object, "Opaque")) return make_ref<Opaque>(object);
  if (PyCallable_Check(raw)) return callback(object);
  fail(ErrorKind::kType, "a value of type ", nb::inst_name(object).c_str(),
       " cannot be passed to or from a function");
}

nb::object to_python(const Any& value) {
  const TenloomValue& raw = value.raw();
  switch (raw.tag) {
    case kTenloomNone: return nb::none();
    case kTenloomBool: return nb::bool_(raw.as.integer != 0);
    case kTenloomInt:
      if (raw.flags & kTenloomUnsigned) return nb::int_(static_cast<uint64_t>(raw.as.integer));
      return nb::int_(raw.as.integer);
    case kTenloomFloat: return nb::float_(raw.as.real);
    case kTenloomPointer: return registered("pointer")(reinterpret_cast<uintptr_t>(raw.as.pointer));
    case kTenloomDType: return nb::cast(DType(raw.as.dtype));
    case kTenloomDevice: return nb::cast(Device(raw.as.device));
    // A borrowed tensor is copied, since the lifetime of its memory is unknown.
    case kTenloomDLTensor:
      return nb::cast(Tensor(*raw.as.tensor, nullptr).clone(raw.as.tensor->device));
    case kTenloomCString: return nb::cast(value.as_text());
    default:
      if (!value.object())
        fail(ErrorKind::kType, "a function gave a value with the unknown tag ", raw.tag);
      return from_object(value);
  }
}

}  // namespace tenloom::python
