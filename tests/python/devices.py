"""Running kernels on the GPUs that are here. OpenCL's may be the CPU."""

import numpy as np
import pytest

import tenloom
from tenloom.runtime import tensor

ON_CUDA = pytest.mark.cuda
GPUS = [pytest.param("opencl", marks=pytest.mark.opencl), pytest.param("cuda", marks=ON_CUDA)]
on_gpus = pytest.mark.parametrize("target", GPUS)


def on_device(kernel, target):
    """The kernel as one of NumPy's arrays, each of which goes to the device and comes back."""
    device = tenloom.device_from_target(target)

    def call(*args):
        sent = [tensor(x, device) if isinstance(x, np.ndarray) else x for x in args]
        kernel(*sent)
        for array, there in zip(args, sent, strict=True):
            if isinstance(array, np.ndarray) and array.flags.writeable:
                array[...] = there.numpy()

    return kernel if device.type == "cpu" else call
