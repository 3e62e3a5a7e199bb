// Reads NumPy's arrays directly from their C structs.
#pragma once

#include <span>

#include "objects.h"

namespace tenloom::python::numpy {

bool is_array(nb::handle object);
bool is_writable(nb::handle array);

/// Throws if the array is of a subclass that carries more than its elements, such as a mask or
/// units.
void require_plain(nb::handle array);

/// Fills `view`, and stores its strides in `strides`. Returns false if they do not fit there, or if
/// DLPack cannot describe the array.
bool describe(nb::handle array, DLTensor& view, std::span<int64_t> strides);

/// The array itself if DLPack can describe it, and otherwise a copy in native byte order.
nb::object describable(nb::handle array);

/// Throws the error that says why DLPack cannot describe the array.
[[noreturn]] void refuse(nb::handle array);

}  // namespace tenloom::python::numpy
