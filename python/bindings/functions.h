// Calls functions and modules from Python.
#pragma once

#include "objects.h"
#include "runtime/signature.h"

namespace tenloom::python {

/// Calls a kernel, and borrows the tensors among `objects` for the length of the call.
Any call_kernel(const Function& kernel, const Signature& signature, std::span<PyObject*> objects);

}  // namespace tenloom::python
