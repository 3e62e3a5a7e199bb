#include "numpy.h"

// Only the structs are used, and so the table of functions is never imported.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/ndarraytypes.h>

#include <array>
#include <optional>

#include "runtime/layout.h"
#include "runtime/text.h"

namespace tenloom::python::numpy {
namespace {

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// Whether the byte order is not native. NumPy's own macro needs its table of functions, from
/// version 2.6 on.
bool is_swapped(nb::handle array) {
  return PyArray_DESCR(as_array(array))->byteorder == NPY_OPPBYTE;
}

bool is_bfloat16(PyTypeObject* type) {
  // The type is remembered, since getting its name is slow. NumPy never frees a scalar type.
  static const PyTypeObject* known = nullptr;
  if (type != known && std::string_view(nb::type_name(type).c_str()).ends_with("bfloat16"))
    known = type;
  return type == known;
}

std::optional<DType> dtype_of(nb::handle array) {
  const PyArray_Descr* descriptor = PyArray_DESCR(as_array(array));
  switch (descriptor->type_num) {
    case NPY_BOOL: return kBool;
    case NPY_BYTE: return kInt8;
    case NPY_UBYTE: return kUInt8;
    case NPY_SHORT: return kInt16;
    case NPY_USHORT: return kUInt16;
    case NPY_INT: return kInt32;
    case NPY_UINT: return kUInt32;
    case NPY_LONG:
    case NPY_LONGLONG: return kInt64;
    case NPY_ULONG:
    case NPY_ULONGLONG: return kUInt64;
    case NPY_HALF: return kFloat16;
    case NPY_FLOAT: return kFloat32;
    case NPY_DOUBLE: return kFloat64;
    case NPY_CFLOAT: return DType(kDLComplex, 64);
    case NPY_CDOUBLE: return DType(kDLComplex, 128);
    default:
      if (is_bfloat16(descriptor->typeobj)) return kBFloat16;
      return std::nullopt;
  }
}

nb::handle array_type() {
  static const nb::handle type =
      nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  return type;
}

}  // namespace

bool is_array(nb::handle object) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(array_type().ptr()));
}

void require_plain(nb::handle array) {
  for (const char* method : {"__add__", "__array_ufunc__"}) {
    if (nb::getattr(array.type(), method).is(nb::getattr(array_type(), method))) continue;
    fail(ErrorKind::kType, "expected a plain array, got a ", nb::inst_name(array).c_str(),
         ", whose mask, units or other meaning a kernel would drop: pass numpy.asarray of it, or "
         "filled() of a masked array");
  }
}

bool is_writable(nb::handle array) {
  return PyArray_CHKFLAGS(as_array(array), NPY_ARRAY_WRITEABLE);
}

bool describe(nb::handle array, DLTensor& view, std::span<int64_t> strides) {
  PyArrayObject* a = as_array(array);
  const std::optional<DType> dtype = dtype_of(array);
  const int rank = PyArray_NDIM(a);
  if (!dtype || is_swapped(array) || rank > std::ssize(strides)) return false;
  view = {PyArray_DATA(a), Device(), rank, *dtype, PyArray_DIMS(a), nullptr, 0};
  if (PyArray_IS_C_CONTIGUOUS(a)) return true;
  for (int d = 0; d < rank; ++d) {
    if (view.shape[d] > 1 && PyArray_STRIDE(a, d) % dtype->bytes() != 0) return false;
    strides[d] = PyArray_STRIDE(a, d) / dtype->bytes();
  }
  view.strides = strides.data();
  return true;
}

nb::object describable(nb::handle array) {
  std::array<int64_t, kMaxRank> strides{};
  DLTensor view;
  if (!dtype_of(array) || describe(array, view, strides)) return nb::borrow(array);
  return array.attr("astype")(array.attr("dtype").attr("newbyteorder")("="), "C");
}

void refuse(nb::handle array) {
  const std::string dtype = nb::str(nb::object(array.attr("dtype"))).c_str();
  if (!dtype_of(array)) fail(ErrorKind::kType, "expected an array of numbers, got dtype ", dtype);
  if (is_swapped(array)) {
    fail(ErrorKind::kBuffer, "expected an array in native byte order, got dtype ", dtype);
  }
  fail(ErrorKind::kBuffer, "expected strides that are whole elements of ", dtype, ", got ",
       nb::repr(array.attr("strides")).c_str(), " bytes");
}

}  // namespace tenloom::python::numpy
