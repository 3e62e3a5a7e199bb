#include "pytorch.h"

#include "runtime/text.h"

namespace tenloom::python::pytorch {
namespace {

/// Looked up once, and kept for the life of the process.
struct Api {
  nb::object tensor_type;
  nb::object is_neg;
  nb::object requires_grad;
  nb::object is_grad_enabled;
  nb::object increment_version;
};

const Api* api = nullptr;

bool find_api() {
  if (api) return true;
  const nb::object torch = nb::steal(PyImport_GetModule(nb::str("torch").ptr()));
  if (!torch.is_valid() || !nb::hasattr(torch, "autograd")) return false;
  const nb::object type = torch.attr("Tensor");
  api = new Api{type, type.attr("is_neg"), nb::steal(PyUnicode_InternFromString("requires_grad")),
                torch.attr("is_grad_enabled"),
                torch.attr("autograd").attr("graph").attr("increment_version")};
  return true;
}

}  // namespace

bool is_tensor(nb::handle object) {
  return find_api() &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(api->tensor_type.ptr()));
}

bool is_negated(nb::handle tensor) { return api->is_neg(tensor).is(Py_True); }

void require_writable(nb::handle tensor) {
  if (is_negated(tensor)) {
    fail(ErrorKind::kValue, "expected a plain output, got one with PyTorch's negative bit");
  }
  if (nb::getattr(tensor, api->requires_grad).is(Py_True) && api->is_grad_enabled().is(Py_True)) {
    fail(ErrorKind::kValue, "expected an output that does not require grad, since autograd cannot ",
         "follow this write: use torch.no_grad() or detach()");
  }
}

void report_write(nb::handle tensor) { api->increment_version(tensor); }

void explain_refusal(nb::handle tensor) {
  const auto text_of = [&](const char* name) {
    return std::string(nb::str(nb::object(tensor.attr(name))).c_str());
  };
  if (text_of("device") != "cpu")
    fail(ErrorKind::kValue, "expected device cpu, got ", text_of("device"));
  if (text_of("layout") != "torch.strided")
    fail(ErrorKind::kType, "expected a dense tensor, got ", text_of("layout"));
}

}  // namespace tenloom::python::pytorch
