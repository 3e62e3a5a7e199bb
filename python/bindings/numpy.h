// NumPy's arrays, read straight from their structs.
#pragma once

#include <span>

#include "objects.h"

namespace tenloom::python::numpy {

bool is_array(nb::handle object);
bool is_writable(nb::handle array);

/// Throws if it is of a subclass that means more than its elements, as one with a mask or units.
void require_plain(nb::handle array);

/// Fills `view`, whose strides are put in `strides`. False if they do not fit there, or if DLPack
/// has no words for the array.
bool describe(nb::handle array, DLTensor& view, std::span<int64_t> strides);

/// The array itself if DLPack can describe it, and otherwise a copy in native byte order.
nb::object describable(nb::handle array);

/// Says why DLPack cannot describe the array.
[[noreturn]] void refuse(nb::handle array);

}  // namespace tenloom::python::numpy
