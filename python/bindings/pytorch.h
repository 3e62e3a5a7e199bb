// What DLPack does not say about PyTorch's tensors. Nothing here imports PyTorch.
#pragma once

#include "objects.h"
#include "runtime/thread_pool.h"

namespace tenloom::python::pytorch {

bool is_tensor(nb::handle object);

/// A Tensor or a Parameter, and not a subclass that may have operators of its own.
bool is_plain(nb::handle object);

/// Whether autograd is to record what is done with it.
bool needs_gradient(nb::handle tensor);

/// Whether nothing traces or transforms operators. PyTorch must have been imported.
bool is_eager();

/// The OpenMP runtime that PyTorch's operators use, if there is one.
const OpenMp* threads();

/// Whether the tensor's values are the negatives of those in its memory.
bool is_negated(nb::handle tensor);

/// Whether it is all zeros by a flag, and has no memory.
bool is_zero_tensor(nb::handle tensor);

/// Whether `view` is only an offset into storage that is not there, as a fake tensor's is.
bool lacks_storage(nb::handle tensor, const DLTensor& view);
[[noreturn]] void refuse_storage(nb::handle tensor);

/// Throws if PyTorch would refuse the tensor as the `out` of one of its own operators.
void require_writable(nb::handle tensor);

/// Lets autograd know that values which it may have saved have changed.
void report_write(nb::handle tensor);

/// Throws if the tensor's device or layout is why it could not be exported.
void explain_refusal(nb::handle tensor);

}  // namespace tenloom::python::pytorch
