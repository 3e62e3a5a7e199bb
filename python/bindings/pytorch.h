// Reads the properties of PyTorch's tensors that DLPack omits. Nothing here imports PyTorch.
#pragma once

#include "objects.h"
#include "runtime/thread_pool.h"

namespace tenloom::python::pytorch {

bool is_tensor(nb::handle object);

/// Whether it is exactly a Tensor or a Parameter, and not a subclass that may override operators.
bool is_plain(nb::handle object);

/// Whether the tensor requires grad while grad mode is enabled.
bool needs_gradient(nb::handle tensor);

/// Whether nothing traces or transforms operators. PyTorch must have been imported.
bool is_eager();

/// The OpenMP runtime that PyTorch's operators use, if there is one.
const OpenMp* threads();

/// Whether the tensor's values are the negatives of those in its memory.
bool is_negated(nb::handle tensor);

/// Whether it is PyTorch's ZeroTensor, which is all zeros by a flag, and has no memory.
bool is_zero_tensor(nb::handle tensor);

/// Whether the address in `view` is only an offset into missing storage, as for a fake tensor.
bool lacks_storage(nb::handle tensor, const DLTensor& view);
[[noreturn]] void refuse_storage(nb::handle tensor);

/// Throws if PyTorch would refuse the tensor as the `out` of one of its own operators.
void require_writable(nb::handle tensor);

/// Bumps the tensor's version counter, so that autograd knows that values it saved have changed.
void report_write(nb::handle tensor);

/// Throws if the tensor's device or layout is why it could not be exported.
void explain_refusal(nb::handle tensor);

}  // namespace tenloom::python::pytorch
