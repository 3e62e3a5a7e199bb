#include "pytorch.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "runtime/layout.h"
#include "runtime/text.h"

namespace tenloom::python::pytorch {
namespace {

/// PyTorch's own C++ functions, which cost a tenth of its Python methods. An `at::Tensor` is one
/// pointer, to its implementation.
struct Native {
  size_t tensor_offset = 0;  // Of the at::Tensor in the Python object, or zero if unknown.
  bool (*is_neg)(void* const* tensor) = nullptr;
  bool (*requires_grad)(const void* implementation) = nullptr;
  void (*bump_version)(void* const* tensor) = nullptr;

  void* const* in(nb::handle object) const {
    return reinterpret_cast<void* const*>(reinterpret_cast<const char*>(object.ptr()) +
                                          tensor_offset);
  }
};

/// The parts of PyTorch that are used here. They are looked up once, and never freed.
struct Api {
  nb::object tensor_type;
  nb::object parameter_type;
  nb::object is_grad_enabled;
  nb::object increment_version;
  Native native;
  OpenMp open_mp;
};

const Api* api = nullptr;

/// The PyTorch state that says whether operators are being traced or transformed.
struct Modes {
  std::array<nb::object, 3> probes;
  nb::object forward_mode;  // The globals of `torch.autograd.forward_ad`.
  nb::str level{"_current_level"};
};

template <class Pointer>
bool find(void* library, const char* symbol, Pointer& pointer) {
  pointer = library ? reinterpret_cast<Pointer>(dlsym(library, symbol)) : nullptr;
  return pointer != nullptr;
}

/// Finds the functions, and the offset of the `at::Tensor` in a Python tensor. No layout is
/// assumed: `sample` is searched for the pointer that its `_cdata` reports.
Native find_native(void* library, nb::handle sample) {
  Native native;
  if (!nb::hasattr(sample, "_cdata") ||
      !find(library, "_ZN2at6native6is_negERKNS_6TensorE", native.is_neg) ||
      !find(library, "_ZNK3c1010TensorImpl13requires_gradEv", native.requires_grad) ||
      !find(library, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE", native.bump_version)) {
    return {};
  }
  const void* implementation = PyLong_AsVoidPtr(nb::object(sample.attr("_cdata")).ptr());
  for (const size_t words : {0, 1}) {
    native.tensor_offset = sizeof(PyObject) + words * sizeof(void*);
    if (*native.in(sample) == implementation) return native;
  }
  return {};
}

OpenMp find_open_mp(void* library) {
  OpenMp found;
  const bool is_complete = find(library, "GOMP_parallel", found.parallel) &&
                           find(library, "omp_get_thread_num", found.thread_number) &&
                           find(library, "omp_get_max_threads", found.max_threads);
  return is_complete ? found : OpenMp();
}

bool is_instance(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

}  // namespace

bool is_tensor(nb::handle object) {
  if (api) return is_instance(object, api->tensor_type);
  const nb::object torch = nb::steal(PyImport_GetModule(nb::str("torch").ptr()));
  if (!torch.is_valid() || !nb::hasattr(torch, "autograd") ||
      !is_instance(object, torch.attr("Tensor")))
    return false;
  void* library = dlopen(nb::str(nb::object(torch.attr("_C").attr("__file__"))).c_str(),
                         RTLD_LAZY | RTLD_NOLOAD);
  api = new Api{
      torch.attr("Tensor"),          torch.attr("nn").attr("Parameter"),
      torch.attr("is_grad_enabled"), torch.attr("autograd").attr("graph").attr("increment_version"),
      find_native(library, object),  find_open_mp(library)};
  return true;
}

bool is_plain(nb::handle object) {
  return api && (object.type().is(api->tensor_type) || object.type().is(api->parameter_type));
}

bool needs_gradient(nb::handle tensor) {
  const Native& native = api->native;
  const bool requires_grad = native.tensor_offset
                                 ? native.requires_grad(*native.in(tensor))
                                 : nb::object(tensor.attr("requires_grad")).is(Py_True);
  return requires_grad && api->is_grad_enabled().is(Py_True);
}

bool is_eager() {
  static const Modes* modes = nullptr;
  if (!modes) {
    const nb::module_ core = nb::module_::import_("torch._C");
    modes = new Modes{{core.attr("_len_torch_dispatch_stack"), core.attr("_is_tracing"),
                       core.attr("_are_functorch_transforms_active")},
                      nb::module_::import_("torch.autograd.forward_ad").attr("__dict__")};
  }
  const auto is_on = [](const nb::object& probe) {
    return PyObject_IsTrue(call_with(probe, {}).ptr()) != 0;
  };
  PyObject* level = PyDict_GetItem(modes->forward_mode.ptr(), modes->level.ptr());
  return std::ranges::none_of(modes->probes, is_on) && (!level || PyLong_AsLong(level) < 0);
}

const OpenMp* threads() { return api && api->open_mp.parallel ? &api->open_mp : nullptr; }

bool is_negated(nb::handle tensor) {
  const Native& native = api->native;
  return native.tensor_offset ? native.is_neg(native.in(tensor))
                              : tensor.attr("is_neg")().is(Py_True);
}

bool is_zero_tensor(nb::handle tensor) { return tensor.attr("_is_zerotensor")().is(Py_True); }

bool lacks_storage(nb::handle tensor, const DLTensor& view) {
  // Calling `storage_offset` is slow, so a high address is taken to be real memory without asking.
  const auto address = reinterpret_cast<uintptr_t>(first_element(view));
  if (address >= uintptr_t{1} << 40 || byte_size(shape_of(view), view.dtype) == 0) return false;
  return address == 0 || address == nb::cast<uintptr_t>(tensor.attr("storage_offset")()) *
                                        DType(view.dtype).bytes();
}

void refuse_storage(nb::handle tensor) {
  fail(ErrorKind::kValue, "expected a tensor with memory, got ",
       is_zero_tensor(tensor) ? "PyTorch's zero tensor: call clone()"
                              : "one whose storage is fake or freed");
}

void require_writable(nb::handle tensor) {
  if (is_negated(tensor)) {
    fail(ErrorKind::kValue, "expected a plain output, got one with PyTorch's negative bit");
  }
  if (needs_gradient(tensor)) {
    fail(ErrorKind::kValue, "expected an output that does not require grad, since autograd cannot ",
         "follow this write: use torch.no_grad() or detach()");
  }
}

void report_write(nb::handle tensor) {
  const Native& native = api->native;
  const auto by_python = [&] { call_with(api->increment_version, std::array{tensor.ptr()}); };
  if (!native.tensor_offset) return by_python();
  try {
    native.bump_version(native.in(tensor));
  } catch (const std::exception&) {
    by_python();  // The Python function allows for inference tensors, which have no version.
  }
}

void explain_refusal(nb::handle tensor) {
  const auto text_of = [&](const char* name) {
    return std::string(nb::str(nb::object(tensor.attr(name))).c_str());
  };
  if (text_of("device") != "cpu" && !text_of("device").starts_with("cuda"))
    fail(ErrorKind::kValue, "expected device cpu or cuda, got ", text_of("device"));
  if (text_of("layout") != "torch.strided")
    fail(ErrorKind::kType, "expected a dense tensor, got ", text_of("layout"));
}

}  // namespace tenloom::python::pytorch
