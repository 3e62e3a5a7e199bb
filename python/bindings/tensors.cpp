// Bindings for Tenloom's own tensors, which export themselves by DLPack and the buffer protocol.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <array>
#include <optional>

#include "foreign.h"
#include "objects.h"
#include "pytorch.h"
#include "runtime/gpu/driver.h"
#include "runtime/layout.h"
#include "runtime/status.h"
#include "runtime/text.h"

namespace tenloom::python {
namespace {

using Self = Holder<Tensor>;
using Pair = std::pair<int32_t, int32_t>;

template <class Managed>
nb::object as_capsule(Managed* managed) {
  static constexpr const char* kName =
      std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
  return nb::steal(PyCapsule_New(managed, kName, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, kName)) return;  // A consumer has renamed it, and owns it.
    const nb::error_scope pending;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kName));
    unused->deleter(unused);
  }));
}

bool has_negative_strides(const Tensor& tensor) {
  for (size_t d = 0; d < tensor.shape().size(); ++d) {
    if (tensor.shape()[d] > 1 && tensor.strides()[d] < 0) return true;
  }
  return false;
}

/// Whether the calling Python code is in this package. DLPack does not name the consumer, and
/// PyTorch and JAX each need a workaround.
bool is_called_by(std::string_view package) {
  PyObject* globals = PyEval_GetGlobals();
  PyObject* name = globals ? PyDict_GetItemString(globals, "__name__") : nullptr;
  return name &&
         std::string_view(nb::str(nb::handle(name)).c_str()).starts_with(concat(package, '.'));
}

/// Makes a consumer's stream wait for the default one, on which Tenloom's tensors are written.
void hand_over(Device device, nb::handle stream) {
  constexpr int64_t kNoWaiting = -1;
  constexpr int64_t kFirstHandle = 3;
  if (stream.is_none()) return;
  const int64_t default_stream = gpu::default_stream_number(device.type);
  // CUDA's 2 is the default stream of each thread.
  const int64_t first_other = device.type == kDLCUDA ? 2 : kFirstHandle;
  int64_t number = kNoWaiting;
  const bool is_number = nb::try_cast(stream, number);
  const bool is_stream =
      gpu::has_streams(device.type) && (number == default_stream || number >= first_other);
  if (!is_number || (number != kNoWaiting && !is_stream)) {
    fail(ErrorKind::kValue, "__dlpack__: expected stream=None",
         gpu::has_streams(device.type)
             ? concat(", -1, ", default_stream, " or a number from ", first_other, " on")
             : "",
         " for ", device, ", got ", nb::repr(stream).c_str());
  }
  if (number < first_other) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  gpu::driver_of(device).order(nullptr, reinterpret_cast<void*>(number));
}

nb::object export_capsule(const Self& self, nb::handle stream, std::optional<Pair> max_version,
                          std::optional<Pair> dl_device, std::optional<bool> copy) {
  Ref<Tensor> tensor = self.ref;
  const Device here = tensor->device();
  const Device wanted =
      dl_device ? Device(static_cast<DLDeviceType>(dl_device->first), dl_device->second) : here;
  if (wanted != here &&
      (wanted != Device() || !(here.is_host() || here.exists()) || copy == false)) {
    fail(ErrorKind::kBuffer, "__dlpack__: cannot export a tensor on ", here, " to ", wanted);
  }
  const bool copies = copy == true || wanted != here;
  if (copies) tensor = tensor->clone(wanted);
  hand_over(wanted, stream);
  // PyTorch would abort the process on negative strides.
  if (has_negative_strides(*tensor) && is_called_by("torch")) {
    fail(ErrorKind::kBuffer, "PyTorch cannot share a tensor with negative strides ",
         tuple_text(tensor->strides()), ": pass copy=True");
  }
  if (!max_version || max_version->first < DLPACK_MAJOR_VERSION) {
    // JAX asks for the legacy struct, which cannot be marked read-only. That is safe, since JAX
    // never writes to its arrays.
    if (tensor->read_only() && is_called_by("jax"))
      tensor = alias_of(tensor, tensor->dtype(), false);
    return as_capsule(tensor->to_legacy_dlpack());
  }
  DLManagedTensorVersioned* managed = tensor->to_dlpack();
  if (copies) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  return as_capsule(managed);
}

Tensor& tensor_in(void* object) {
  return *nb::cast<const Self&>(nb::handle(static_cast<PyObject*>(object))).ref;
}

const DLPackExchangeAPI kExchangeTable{
    .header = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, nullptr},
    .managed_tensor_allocator =
        [](DLTensor* like, DLManagedTensorVersioned** out, void* context,
           void (*set_error)(void*, const char*, const char*)) {
          const int status = to_status([&] {
            *out = Tensor::empty({like->shape, like->shape + like->ndim}, like->dtype, like->device)
                       ->to_dlpack();
          });
          if (status != 0) set_error(context, TenloomErrorKind(), TenloomErrorMessage());
          return status;
        },
    .managed_tensor_from_py_object_no_sync =
        [](void* object, DLManagedTensorVersioned** out) {
          return for_python(-1, [&] {
            *out = tensor_in(object).to_dlpack();
            return 0;
          });
        },
    .managed_tensor_to_py_object_no_sync =
        [](DLManagedTensorVersioned* managed, void** out) {
          return for_python(-1, [&] {
            *out = nb::cast(Tensor::from_dlpack(managed)).release().ptr();
            return 0;
          });
        },
    .dltensor_from_py_object_no_sync =
        [](void* object, DLTensor* out) {
          return for_python(-1, [&] {
            *out = tensor_in(object).dl_tensor();
            return 0;
          });
        },
    .current_work_stream =
        [](DLDeviceType, int32_t, void** out) {
          *out = nullptr;
          return 0;
        },
};

const char* buffer_format(DType dtype) {
  constexpr auto kFormats = std::to_array<std::pair<DType, const char*>>({
      {kBool, "?"},
      {kInt8, "b"},
      {kInt16, "h"},
      {kInt32, "i"},
      {kInt64, "l"},
      {kUInt8, "B"},
      {kUInt16, "H"},
      {kUInt32, "I"},
      {kUInt64, "L"},
      {kFloat16, "e"},
      {kFloat32, "f"},
      {kFloat64, "d"},
      {{kDLComplex, 64}, "Zf"},
      {{kDLComplex, 128}, "Zd"},
  });
  for (const auto& [known, format] : kFormats) {
    if (known == dtype) return format;
  }
  fail(ErrorKind::kBuffer, "the buffer protocol has no format for ", dtype);
}

/// Keeps an exported buffer's memory alive. The Python object alone would not, since a tensor that
/// was lent to a callback is later replaced by a copy.
struct ExportedBuffer {
  Ref<Tensor> tensor;
  std::vector<Py_ssize_t> strides;
};

int get_buffer(PyObject* object, Py_buffer* buffer, int flags) {
  buffer->obj = nullptr;
  return for_python(-1, [&] {
    Tensor& tensor = tensor_in(object);
    const auto wants = [&](int request) { return (flags & request) == request; };
    if (!tensor.device().is_host()) fail(ErrorKind::kBuffer, "the tensor is on ", tensor.device());
    if (wants(PyBUF_WRITABLE) && tensor.read_only())
      fail(ErrorKind::kBuffer, "the tensor is read-only");
    const bool needs_compact = !wants(PyBUF_STRIDES) || wants(PyBUF_C_CONTIGUOUS) ||
                               wants(PyBUF_F_CONTIGUOUS) || wants(PyBUF_ANY_CONTIGUOUS);
    if ((needs_compact && !tensor.is_compact()) ||
        (wants(PyBUF_F_CONTIGUOUS) && tensor.shape().size() > 1)) {
      fail(ErrorKind::kBuffer, "the tensor is not contiguous in the order asked for");
    }
    const int64_t item = tensor.dtype().bytes();
    *buffer = {};
    if (wants(PyBUF_FORMAT)) buffer->format = const_cast<char*>(buffer_format(tensor.dtype()));
    auto* exported =
        new ExportedBuffer{&tensor, {tensor.strides().begin(), tensor.strides().end()}};
    for (Py_ssize_t& stride : exported->strides) stride *= item;
    buffer->internal = exported;
    buffer->buf = tensor.data() ? tensor.data() : buffer->internal;
    buffer->obj = nb::handle(object).inc_ref().ptr();
    buffer->len = tensor.byte_size();
    buffer->itemsize = item;
    buffer->readonly = tensor.read_only() ? 1 : 0;
    buffer->ndim = wants(PyBUF_ND) ? tensor.dl_tensor().ndim : 1;
    if (wants(PyBUF_ND)) buffer->shape = tensor.dl_tensor().shape;
    if (wants(PyBUF_STRIDES)) buffer->strides = exported->strides.data();
    return 0;
  });
}

void release_buffer(PyObject* /*object*/, Py_buffer* buffer) {
  delete static_cast<ExportedBuffer*>(buffer->internal);
}

Ref<Tensor> from_dlpack(nb::handle source) {
  Ref<Tensor> tensor = import_tensor(source);
  if (!tensor) {
    fail(ErrorKind::kType,
         "from_dlpack: expected a DLPack capsule or an object with __dlpack__, got ",
         nb::inst_name(source).c_str());
  }
  return tensor;
}

/// `lender` is the Python object that `source` was imported from, whose stream the copy must
/// follow.
void copy_from(nb::handle self, const Ref<Tensor>& source, nb::handle lender) {
  const Ref<Tensor> target = nb::cast<const Self&>(self).ref;
  {
    const std::array<Any, 2> both{target, source};
    const ForeignStreamScope order(
        both, true, [&](size_t i) { return work_stream(i == 0 ? self : lender, both[i]); });
    const WithoutGil released;
    target->copy_from(source->dl_tensor());
  }
  if (const nb::handle original = torch_source(*target); original.is_valid())
    pytorch::report_write(original);
}

nb::tuple as_tuple(std::span<const int64_t> numbers) {
  return nb::tuple(nb::cast(std::vector(numbers.begin(), numbers.end())));
}

}  // namespace

void bind_tensors(nb::module_& m) {
  static const std::array<PyType_Slot, 3> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
       {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
       {0, nullptr}}};
  nb::class_<Self>(m, "Tensor", nb::type_slots(slots.data()))
      .def_prop_ro(
          "shape", [](const Self& self) { return as_tuple(self.ref->shape()); },
          nb::sig("def shape(self, /) -> tuple[int, ...]"))
      .def_prop_ro(
          "strides", [](const Self& self) { return as_tuple(self.ref->strides()); },
          nb::sig("def strides(self, /) -> tuple[int, ...]"), "In elements.")
      .def_prop_ro("dtype", [](const Self& self) { return self.ref->dtype(); })
      .def_prop_ro("device", [](const Self& self) { return self.ref->device(); })
      .def_prop_ro("read_only", [](const Self& self) { return self.ref->read_only(); })
      .def("is_contiguous", [](const Self& self) { return self.ref->is_compact(); })
      .def(
          "data_ptr",
          [](const Self& self) { return reinterpret_cast<uintptr_t>(self.ref->data()); },
          "The address of the first element.")
      .def(
          "same_as",
          [](const Self& self, nb::handle other) {
            return held<Tensor>(other) && *held<Tensor>(other) == self.ref;
          },
          nb::arg("other").none())
      .def("_view", [](const Self& self, std::vector<int64_t> shape, DType dtype,
                       int64_t offset) { return self.ref->view(std::move(shape), dtype, offset); })
      .def("_retyped", [](const Self& self,
                          DType dtype) { return alias_of(self.ref, dtype, self.ref->read_only()); })
      .def("_copy_from", &copy_from)
      .def("__dlpack__", &export_capsule, nb::kw_only(), nb::arg("stream") = nb::none(),
           nb::arg("max_version") = nb::none(), nb::arg("dl_device") = nb::none(),
           nb::arg("copy") = nb::none())
      .def("__dlpack_device__",
           [](const Self& self) { return Pair(self.ref->device().type, self.ref->device().index); })
      .attr("__dlpack_c_exchange_api__") = nb::capsule(&kExchangeTable, "dlpack_exchange_api");

  m.def("empty", &Tensor::empty);
  m.def("from_dlpack", &from_dlpack, nb::arg("source").none(),
        "A Tensor over the memory of a DLPack capsule, or of any object with `__dlpack__`.");
}

}  // namespace tenloom::python
