// Values that cross between Python and a Function, in both directions.
#pragma once

#include "objects.h"

namespace tenloom::python {

/// Throws a TypeError for what cannot cross.
Any to_any(nb::handle object);

nb::object to_python(const Any& value);

}  // namespace tenloom::python
