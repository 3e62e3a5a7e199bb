"""Running kernels on the GPUs that are here. OpenCL's may be the CPU."""

import numpy as np
import pytest

import tenloom
from helpers import capsules
from tenloom.runtime import from_dlpack, tensor

ON_CUDA = pytest.mark.cuda
GPUS = [pytest.param(kind, marks=getattr(pytest.mark, kind)) for kind in ("opencl", "cuda", "rocm")]
on_gpus = pytest.mark.parametrize("target", GPUS)


def on_device(kernel, target):
    """Wraps a kernel to take NumPy's arrays, which it copies to the device and back."""
    device = tenloom.device_from_target(target)

    def call(*args):
        sent = [tensor(x, device) if isinstance(x, np.ndarray) else x for x in args]
        kernel(*sent)
        for array, there in zip(args, sent, strict=True):
            if isinstance(array, np.ndarray) and array.flags.writeable:
                array[...] = there.numpy()

    return kernel if device.type == "cpu" else call


def view_like(there, whole, part):
    """The view of the device tensor `there` that corresponds to the view `part` of `whole`."""
    capsule = there.__dlpack__(max_version=(1, 0))
    view = capsules.contents(capsule).tensor
    strides = np.array(part.strides) // part.itemsize
    layout = np.array([part.shape, strides], "int64")
    view.shape, view.strides = (row.ctypes.data_as(type(view.shape)) for row in layout)
    view.byte_offset = part.ctypes.data - whole.ctypes.data
    return from_dlpack(capsule)
