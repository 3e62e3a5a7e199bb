#include "foreign.h"

#include <cstring>
#include <vector>

#include "numpy.h"
#include "pytorch.h"
#include "runtime/gpu/driver.h"
#include "runtime/layout.h"
#include "runtime/status.h"
#include "runtime/text.h"

namespace tenloom::python {
namespace {

/// How tensors of one Python type are imported.
struct Producer {
  PyTypeObject* type = nullptr;
  bool is_own = false;
  bool is_numpy = false;
  bool is_torch = false;
  const DLPackExchangeAPI* table = nullptr;
};

const DLPackExchangeAPI* exchange_table(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return nullptr;
  const auto* header = static_cast<const DLPackExchangeAPIHeader*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (header && header->version.major > DLPACK_MAJOR_VERSION) header = header->prev_api;
  return header && header->version.major == DLPACK_MAJOR_VERSION
             ? reinterpret_cast<const DLPackExchangeAPI*>(header)
             : nullptr;
}

Producer producer_of(nb::handle object) {
  // Each cache entry keeps its type alive, so that no other type can appear at that address.
  static std::array<Producer, 8> recent;
  static size_t oldest = 0;
  PyTypeObject* type = Py_TYPE(object.ptr());
  for (const Producer& known : recent) {
    if (known.type == type) return known;
  }
  const Producer producer{type, nb::isinstance<Holder<Tensor>>(object), numpy::is_array(object),
                          pytorch::is_tensor(object), exchange_table(object.type())};
  if (producer.is_numpy) numpy::require_plain(object);
  nb::handle(type).inc_ref();
  nb::handle(std::exchange(recent[oldest++ % recent.size()], producer).type).dec_ref();
  return producer;
}

/// Reports the Python error that a producer's exchange table has just raised.
[[noreturn]] void refuse_export(nb::handle object, const Producer& producer) {
  const nb::python_error error;
  if (producer.is_torch) pytorch::explain_refusal(object);
  // Only the first line is kept, since PyTorch appends its C++ stack trace.
  const std::string reason = nb::str(error.value()).c_str();
  fail(ErrorKind::kBuffer,
       "its library cannot share the tensor: ", reason.substr(0, reason.find('\n')));
}

void* stream_of(const Producer& producer, Device device) {
  void* stream = nullptr;
  if (gpu::has_streams(device.type) &&
      producer.table->current_work_stream(device.type, device.index, &stream) != 0)
    throw nb::python_error();
  return stream;
}

template <class Managed>
Ref<Tensor> consume(PyObject* capsule, const char* name, const char* used_name) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, name));
  PyCapsule_SetName(capsule, used_name);
  return Tensor::from_dlpack(managed);
}

Ref<Tensor> from_capsule(nb::handle object) {
  PyObject* capsule = object.ptr();
  if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    return consume<DLManagedTensorVersioned>(capsule, "dltensor_versioned",
                                             "used_dltensor_versioned");
  }
  if (PyCapsule_IsValid(capsule, "dltensor"))
    return consume<DLManagedTensor>(capsule, "dltensor", "used_dltensor");
  if (PyCapsule_IsValid(capsule, "used_dltensor") ||
      PyCapsule_IsValid(capsule, "used_dltensor_versioned")) {
    fail(ErrorKind::kValue, "this DLPack capsule has been consumed already, and can be only once");
  }
  fail(ErrorKind::kType, "expected a DLPack capsule, got ", nb::repr(object).c_str());
}

nb::object ask_for_capsule(nb::handle object) {
  nb::dict options;
  if (nb::hasattr(object, "__dlpack_device__")) {
    const nb::int_ kind(object.attr("__dlpack_device__")()[0]);
    for (const DLDeviceType type : {kDLCUDA, kDLROCM}) {
      if (kind.equal(nb::int_(int{type}))) options["stream"] = gpu::default_stream_number(type);
    }
  }
  try {
    return object.attr("__dlpack__")(
        nb::arg("max_version") = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION),
        **options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return object.attr("__dlpack__")(**options);
}

/// A deleter that owns the memory of a tensor imported from PyTorch. `torch_source` finds the
/// original tensor through it.
struct TorchSource {
  Ref<Tensor> memory;
  std::shared_ptr<PyObject> tensor;

  void operator()(const void* /*unused*/) { *this = {}; }
};

Ref<Tensor> from_torch(nb::handle object, const Ref<Tensor>& memory) {
  if (pytorch::lacks_storage(object, memory->dl_tensor())) pytorch::refuse_storage(object);
  return make_ref<Tensor>(
      memory->dl_tensor(),
      std::shared_ptr<const void>(memory->data(), TorchSource{memory, keep(object)}));
}

/// JAX's arrays are immutable, but its capsules do not say so.
bool is_immutable(nb::handle object) {
  return nb::hasattr(object, "aval") && nb::hasattr(object, "at");
}

}  // namespace

Ref<Tensor> import_tensor(nb::handle object) {
  if (PyCapsule_CheckExact(object.ptr())) return from_capsule(object);
  const Producer producer = producer_of(object);
  if (producer.is_own) return held<Tensor>(object) ? *held<Tensor>(object) : nullptr;
  if (producer.is_numpy) {
    std::vector<int64_t> strides(kMaxRank);
    DLTensor view;
    if (!numpy::describe(object, view, strides)) numpy::refuse(object);
    return make_ref<Tensor>(view, keep(object), !numpy::is_writable(object));
  }
  if (producer.is_torch && pytorch::is_negated(object)) {
    fail(ErrorKind::kBuffer,
         "DLPack cannot describe a tensor with PyTorch's negative bit: call resolve_neg()");
  }
  if (producer.table) {
    DLManagedTensorVersioned* managed = nullptr;
    if (producer.table->managed_tensor_from_py_object_no_sync(object.ptr(), &managed) != 0)
      refuse_export(object, producer);
    Ref<Tensor> tensor = Tensor::from_dlpack(managed);
    // The exchange table does not synchronize, so the default stream must wait for the producer's.
    if (void* stream = stream_of(producer, tensor->device()))
      gpu::driver_of(tensor->device()).order(stream, nullptr);
    if (!producer.is_torch) return tensor;
    if (tensor->dtype().code != kDLComplex) return from_torch(object, tensor);
    // A complex tensor goes on to `__dlpack__`, which checks the conjugate bit that the table
    // ignores.
  }
  if (!nb::hasattr(object.type(), "__dlpack__")) return nullptr;
  Ref<Tensor> tensor = from_capsule(
      ask_for_capsule(producer.is_torch ? object.attr("detach")() : nb::borrow(object)));
  if (producer.is_torch) return from_torch(object, tensor);
  if (!is_immutable(object)) return tensor;
  return alias_of(tensor, tensor->dtype(), true);
}

Ref<Tensor> alias_of(const Ref<Tensor>& tensor, DType dtype, bool read_only) {
  if (dtype.bytes() != tensor->dtype().bytes()) bug("an alias changes the size of an element");
  DLTensor view = tensor->dl_tensor();
  view.dtype = dtype;
  return make_ref<Tensor>(view, tensor->owner(), read_only);
}

nb::handle torch_source(const Tensor& tensor) {
  const auto* source = std::get_deleter<TorchSource>(tensor.owner());
  return source ? source->tensor.get() : nullptr;
}

WorkStream work_stream(nb::handle object, const Any& tensor) {
  if (!tensor.dl_tensor() || !gpu::has_streams(tensor.dl_tensor()->device.device_type) ||
      PyCapsule_CheckExact(object.ptr()))
    return {};
  Producer producer = producer_of(object);
  if (producer.is_own) {
    const nb::handle source = torch_source(*tensor.as<Tensor>());
    if (!source.is_valid()) return {};
    producer = producer_of(source);
  }
  if (!producer.table) return {nullptr, true};
  return {stream_of(producer, tensor.dl_tensor()->device)};
}

ForeignStreamScope::ForeignStreamScope(Args args, bool touches_only_arguments,
                                       const std::function<WorkStream(size_t)>& stream_of) {
  std::optional<std::pair<Device, void*>> first;
  bool uses_one_stream = touches_only_arguments;
  for (size_t i = 0; i < args.size(); ++i) {
    const DLTensor* tensor = args[i].dl_tensor();
    if (!tensor || !gpu::has_streams(tensor->device.device_type)) continue;
    const WorkStream stream = stream_of(i);
    if (stream.is_hidden) awaited_ = tensor->device;
    uses_one_stream &= !first || first->second == stream.handle;
    if (!first || !first->second) first = {tensor->device, stream.handle};
  }
  if (first && first->second) scope_.emplace(first->first, first->second, !uses_one_stream);
}

ForeignStreamScope::~ForeignStreamScope() {
  // An error is dropped here, since the device reports it again at its next use.
  if (awaited_) to_status([&] { awaited_->synchronize(); });
}

Any BorrowedTensor::borrow(nb::handle object, bool is_written) {
  const Producer producer = producer_of(object);
  if (producer.is_numpy) {
    if (numpy::describe(object, view_, strides_)) return {&view_, !numpy::is_writable(object)};
    if (!is_written) return import_tensor(numpy::describable(object));
  } else if (producer.is_torch) {
    threads_ = pytorch::threads();
    if (is_written) {
      pytorch::require_writable(object);
      written_ = object;
    } else if (pytorch::is_negated(object)) {
      return import_tensor(object.attr("resolve_neg")());
    }
  }
  if (const Ref<Tensor>* own = producer.is_own && is_written ? held<Tensor>(object) : nullptr) {
    written_ = torch_source(**own);
    if (written_.is_valid()) pytorch::require_writable(written_);
  }
  if (producer.is_own || !producer.table || !producer.table->dltensor_from_py_object_no_sync) {
    Any tensor = import_tensor(object);
    stream_ = work_stream(object, tensor);
    return tensor;
  }
  if (producer.table->dltensor_from_py_object_no_sync(object.ptr(), &view_) == 0) {
    if (producer.is_torch && pytorch::lacks_storage(object, view_)) {
      // Autograd passes a tensor with no storage for a gradient that is known to be zero.
      if (!is_written && pytorch::is_zero_tensor(object))
        return import_tensor(object.attr("detach")().attr("clone")());
      pytorch::refuse_storage(object);
    }
    stream_.handle = stream_of(producer, view_.device);
    return &view_;
  }
  refuse_export(object, producer);
}

void BorrowedTensor::report_write() const {
  if (written_.is_valid()) pytorch::report_write(written_);
}

}  // namespace tenloom::python
