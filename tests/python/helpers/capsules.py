"""DLPack's structs in ctypes, to play a producer or a consumer that no library at hand is."""

import ctypes as c

import numpy as np

Deleter = c.CFUNCTYPE(None, c.c_void_p)


class DLTensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


class Legacy(c.Structure):
    _fields_ = [("tensor", DLTensor), ("context", c.c_void_p), ("deleter", Deleter)]


class Versioned(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    ]


NAMES = {Legacy: b"dltensor", Versioned: b"dltensor_versioned"}
_new = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
pointer_in = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


def contents(capsule, struct=Versioned):
    return struct.from_address(pointer_in(capsule, NAMES[struct]))


class Producer:
    """A float32 tensor over 0..8, which counts the calls of its deleter."""

    def __init__(self, struct=Versioned, shape=(9,), strides=None, **fields):
        self.values = np.arange(9, dtype="float32")
        self.deletions = 0
        self.managed = struct(deleter=Deleter(self._delete))
        if struct is Versioned:
            self.managed.version[:] = 1, 3
        self.managed.tensor = DLTensor(self.values.ctypes.data, (1, 0), len(shape), 2, 32, 1)
        self.managed.tensor.shape = (c.c_int64 * len(shape))(*shape)
        if strides:
            self.managed.tensor.strides = (c.c_int64 * len(shape))(*strides)
        for name, value in fields.items():
            setattr(self.managed.tensor, name, value)

    def _delete(self, _):
        self.deletions += 1

    def capsule(self):
        return _new(c.addressof(self.managed), NAMES[type(self.managed)], None)
