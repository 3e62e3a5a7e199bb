"""The stand-in's log, and tensors of other libraries with streams of their own."""

import contextlib
import ctypes
import os

import tenloom
from tenloom.runtime import tensor

driver = ctypes.CDLL(os.environ["TENLOOM_CUDA_DRIVER"])
driver.take_events.restype = ctypes.c_char_p
STREAM = 0x7000


def events():
    """Takes the driver's logged events, each as (action, device, stream)."""
    assert driver.context_depth() == 0
    return [
        (what, int(device), int(stream))
        for what, device, stream in map(str.split, driver.take_events().decode().splitlines())
    ]


def table_with_a_stream():
    """Tenloom's own DLPack exchange table, but for a library that works on STREAM."""
    python = ctypes.pythonapi
    python.PyCapsule_GetPointer.restype = ctypes.c_void_p
    python.PyCapsule_New.restype = ctypes.py_object
    name = b"dlpack_exchange_api"
    own = python.PyCapsule_GetPointer(
        ctypes.py_object(tenloom.runtime.Tensor.__dlpack_c_exchange_api__), name
    )
    table = (ctypes.c_void_p * 7).from_buffer_copy(ctypes.string_at(own, 56))
    exporter = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
    callbacks = {
        slot: exporter(lambda outer, out, inner=exporter(table[slot]): inner(outer.tensor, out))  # noqa: B008
        for slot in (3, 5)
    }

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
    def current_stream(kind, index, out):
        out[0] = STREAM
        return 0

    callbacks[6] = current_stream
    for slot, callback in callbacks.items():
        table[slot] = ctypes.cast(callback, ctypes.c_void_p)
    return python.PyCapsule_New(table, name, None), (table, callbacks, name)


class Foreign:
    __dlpack_c_exchange_api__, _kept = table_with_a_stream()

    def __init__(self, values, device="cuda"):
        self.tensor = tensor(values, device)


class WithoutATable:
    def __init__(self, values, device="cuda"):
        self.tensor, self.streams = tensor(values, device), []
        self.__dlpack_device__ = self.tensor.__dlpack_device__

    def __dlpack__(self, stream=None, **options):
        self.streams.append(stream)
        return self.tensor.__dlpack__(**options)


@contextlib.contextmanager
def capturing():
    driver.capture_stream(STREAM)
    try:
        yield
    finally:
        driver.capture_stream(None)
