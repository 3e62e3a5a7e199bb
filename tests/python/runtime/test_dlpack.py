"""Tenloom as a consumer and as a producer of DLPack."""

import ctypes
import gc
import pickle
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from helpers.capsules import Deleter, DLTensor, Legacy, Producer, Versioned, contents, pointer_in
from helpers.support import DTYPES, assert_same, build, random, run_python

import tenloom
from tenloom import te
from tenloom.runtime import from_dlpack, tensor

both_structs = pytest.mark.parametrize("struct", [Legacy, Versioned])
VIEWS = {
    "compact": lambda x: x,
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[1:, ::2],
    "offset": lambda x: x.reshape(-1)[1:],
    "reversed": lambda x: x[:, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[0], (5, 4)),
    "scalar": lambda x: x[1, 1, ...],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_is_shared_both_ways(dtype, view):
    x = VIEWS[view](random((3, 4), dtype))
    t = from_dlpack(x)
    returned = [np.asarray(t), np.asarray(from_dlpack(t))]
    if dtype != "bfloat16":
        returned += [
            np.from_dlpack(t),
            np.asarray(memoryview(t)),
            np.asarray(from_dlpack(x.__dlpack__(max_version=(1, 0)))),
        ]
    for y in returned:
        assert (y.ctypes.data, y.strides, y.flags.writeable) == (
            x.ctypes.data,
            x.strides,
            x.flags.writeable,
        )
        assert_same(y, x)


@pytest.mark.parametrize("dtype", ["bool", "float16", "bfloat16", "float32", "int64"])
def test_torch_is_shared_both_ways(dtype):
    whole = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype))
    for x in (whole, whole.T, whole[1:, ::2], whole[0].expand(5, 4), whole[1, 1]):
        for source in (x, torch.to_dlpack(x), x.__dlpack__(max_version=(1, 0))):
            t = from_dlpack(source)
            y = torch.from_dlpack(t)
            assert (t.dtype, y.data_ptr(), y.stride()) == (dtype, x.data_ptr(), x.stride())
            assert torch.equal(x, y)


@pytest.mark.parametrize("dtype", ["bool", "float16", "bfloat16", "float32", "int32"])
def test_jax_is_shared_both_ways_and_never_written(dtype):
    values = random((3, 4), dtype)
    x = jnp.asarray(values)
    t = from_dlpack(x)
    assert (t.data_ptr(), t.read_only) == (x.unsafe_buffer_pointer(), True)
    assert_same(np.asarray(jnp.from_dlpack(t)), values)
    own = tensor(values)
    assert jnp.from_dlpack(own).unsafe_buffer_pointer() == own.data_ptr()

    a = te.placeholder((3, 4), dtype)
    flip = build(a, te.compute((3, 4), lambda i, j: a[2 - i, j]))
    flip(x, own)
    assert_same(own.numpy(), values[::-1])
    with pytest.raises(ValueError, match="read-only"):
        flip(values, x)


def test_empty_tensors_whatever_their_strides_and_data():
    for source in (
        np.empty((0, 3), "float32"),
        torch.empty(0, 3),
        Producer(shape=(0, 3), strides=(0, 0)),
    ):
        t = from_dlpack(source.capsule() if isinstance(source, Producer) else source)
        assert (t.shape, t.data_ptr(), t.is_contiguous()) == ((0, 3), 0, True)
        assert (
            np.from_dlpack(t).shape == torch.from_dlpack(t).shape == np.asarray(t).shape == (0, 3)
        )
        del t


@both_structs
def test_byte_offset_is_honoured_and_folded(struct):
    producer = Producer(struct, (8,), byte_offset=4)
    t = from_dlpack(producer.capsule())
    capsule = t.__dlpack__(max_version=(1, 3))
    exported = contents(capsule).tensor
    assert (exported.data, exported.byte_offset, exported.strides[0]) == (
        producer.values.ctypes.data + 4,
        0,
        1,
    )
    assert t.numpy().tolist() == torch.from_dlpack(t).tolist() == list(range(1, 9))
    del t, capsule


@both_structs
def test_the_deleter_runs_once_after_the_last_user(struct):
    producer = Producer(struct)
    capsule = producer.capsule()
    t = from_dlpack(capsule)
    with pytest.raises(ValueError, match="consumed already"):
        from_dlpack(capsule)
    users = [
        t._create_view((3, 3)),
        t.__dlpack__(),
        t.__dlpack__(max_version=(1, 0)),
        torch.from_dlpack(t),
        memoryview(t),
    ]
    del t, capsule
    while users:
        assert producer.deletions == 0
        users.pop()
        gc.collect()
    assert producer.deletions == 1


def test_a_null_deleter_is_not_called():
    producer = Producer()
    producer.managed.deleter = Deleter()
    assert from_dlpack(producer.capsule()).shape == (9,)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ndim": -1}, "rank -1"),
        ({"shape": (-2,)}, "negative"),
        ({"data": None}, "no data"),
        ({"bits": 4}, "whole number"),
    ],
)
def test_an_inconsistent_tensor_is_refused_and_released(fields, message):
    producer = Producer(**fields)
    with pytest.raises(tenloom.error.Error, match=message):
        from_dlpack(producer.capsule())
    assert producer.deletions == 1


def test_versions():
    newer = Producer()
    newer.managed.version[1] = 9
    assert from_dlpack(newer.capsule()).shape == (9,)
    newer.managed.version[0] = 2
    with pytest.raises(BufferError, match=r"got 2\.9"):
        from_dlpack(newer.capsule())
    assert newer.deletions == 2

    t = tensor([1.0])
    for asked in ((1, 0), (7, 0)):
        capsule = t.__dlpack__(max_version=asked)
        assert list(contents(capsule).version) == [1, 3]
    for asked in (None, (0, 8)):
        capsule = t.__dlpack__(max_version=asked)
        assert contents(capsule, Legacy).tensor.data == t.data_ptr()


def test_a_producer_without_the_new_keywords():
    class Old:
        def __dlpack__(self, stream=None):
            return np.arange(3).__dlpack__()

    assert from_dlpack(Old()).numpy().tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="got list"):
        from_dlpack([1])


def test_export_keywords():
    t = tensor([1.0, 2.0])
    assert t.__dlpack_device__() == (1, 0)
    for copy in (None, False, True):
        capsule = t.__dlpack__(max_version=(1, 0), copy=copy, dl_device=(1, 0), stream=None)
        assert contents(capsule).flags == (2 if copy else 0)
        assert (contents(capsule).tensor.data == t.data_ptr()) != bool(copy)
    with pytest.raises(BufferError, match="to cuda:0"):
        t.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="stream=None"):
        t.__dlpack__(stream=5)


def test_read_only_travels_with_the_tensor():
    x = np.arange(4.0)
    x.flags.writeable = False
    t = from_dlpack(x)
    capsule = t.__dlpack__(max_version=(1, 0))
    assert contents(capsule).flags == 1
    assert from_dlpack(capsule).read_only
    assert t._create_view((2, 2)).read_only
    assert memoryview(t).readonly
    assert not from_dlpack(t.__dlpack__(copy=True)).read_only
    with pytest.raises(BufferError, match="read-only"):
        t.__dlpack__()
    with pytest.raises(ValueError, match="read-only"):
        t.copyfrom(x)


def test_a_tensor_on_another_device_passes_through_and_is_never_touched():
    producer = Producer(device=(2, 1), data=8, byte_offset=4)
    t = from_dlpack(producer.capsule())
    capsule = t.__dlpack__(max_version=(1, 0))
    exported = contents(capsule).tensor
    assert (str(t.device), exported.data + exported.byte_offset) == ("cuda:1", 12)
    assert "cuda:1" in repr(t)
    with pytest.raises(tenloom.error.Error, match="cuda:1"):
        t.numpy()
    with pytest.raises(ValueError, match="expected device cpu, got cuda:1"):
        build(te.placeholder((9,)))(t)
    del t, capsule


def test_negative_strides_never_end_the_process():
    program = """
        import numpy, torch, tenloom
        t = tenloom.runtime.from_dlpack(numpy.arange(12.0).reshape(3, 4)[:, ::-1])
        try:
            print(torch.from_dlpack(t)[0].tolist())
        except BufferError:
            print(torch.from_dlpack(t, copy=True)[0].tolist())
    """
    assert run_python(program) == "[3.0, 2.0, 1.0, 0.0]"


def test_lazy_negation_and_conjugation_are_never_lost():
    conjugate = torch.tensor([1 + 2j, 3 + 4j]).conj()
    for lazy in (conjugate, conjugate.imag):
        with pytest.raises(BufferError):
            from_dlpack(lazy)
        assert tensor(lazy).numpy().tolist() == lazy.tolist()
    a = te.placeholder((2,))
    copy = build(a, te.compute((2,), lambda i: a[i]))
    out = np.empty(2, "float32")
    copy(conjugate.imag, out)
    assert out.tolist() == [-2, -4]
    with pytest.raises(ValueError, match="negative bit"):
        copy(out, conjugate.imag)


def test_what_is_alive_at_exit_does_not_spoil_it():
    program = """
        import threading, numpy, torch, tenloom, jax.numpy as jnp
        from tenloom.runtime import from_dlpack, tensor
        kept = [from_dlpack(x) for x in (torch.ones(3), numpy.ones(3), jnp.ones(3))]
        kept += [torch.from_dlpack(kept[1]), kept[0].__dlpack__(), jnp.from_dlpack(tensor([1.0]))]
        kept.append(kept)
        tenloom.register_func("holds.tensors", lambda: kept)
        out = tenloom.te.compute((10**6,), lambda i: i)
        kernel = tenloom.compile(tenloom.te.create_prim_func([out]))
        def call_for_ever():
            while True:
                kernel(numpy.empty(10**6, "int32"))
        threading.Thread(target=call_for_ever, daemon=True).start()
        kernel(torch.empty(10**6, dtype=torch.int32))
        print("done")
    """
    assert run_python(program) == "done"


def test_the_exchange_table():
    void, out = ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)
    on_error = ctypes.CFUNCTYPE(None, void, ctypes.c_char_p, ctypes.c_char_p)

    def entry(*parameters):
        return ctypes.PYFUNCTYPE(ctypes.c_int, *parameters)

    class Table(ctypes.Structure):
        _fields_ = [
            ("version", ctypes.c_uint32 * 2),
            ("previous", void),
            ("allocate", entry(ctypes.POINTER(DLTensor), out, void, on_error)),
            ("from_object", entry(ctypes.py_object, out)),
            ("to_object", entry(void, ctypes.POINTER(ctypes.py_object))),
            ("borrow", entry(ctypes.py_object, ctypes.POINTER(DLTensor))),
            ("stream", entry(ctypes.c_int32, ctypes.c_int32, out)),
        ]

    capsule = tenloom.runtime.Tensor.__dlpack_c_exchange_api__
    table = Table.from_address(pointer_in(capsule, b"dlpack_exchange_api"))
    assert (list(table.version), table.previous) == ([1, 3], None)
    t, view, managed, made = (
        tensor(np.ones((2, 3), "int16")),
        DLTensor(),
        void(),
        ctypes.py_object(),
    )
    assert table.borrow(t, view) == 0
    assert (view.data, view.shape[:2], view.strides[:2]) == (t.data_ptr(), [2, 3], [3, 1])
    assert table.from_object(t, managed) == table.to_object(managed, made) == 0
    assert made.value.data_ptr() == t.data_ptr()

    errors = []
    report = on_error(lambda _, kind, message: errors.append(kind))
    assert table.allocate(view, managed, None, report) == table.to_object(managed, made) == 0
    assert (made.value.shape, made.value.dtype, errors) == ((2, 3), "int16", [])
    view.device[0] = 2
    assert (table.allocate(view, managed, None, report), errors) == (-1, [b"RuntimeError"])
    assert (table.stream(1, 0, managed), managed.value) == (0, None)


def test_the_structs_are_laid_out_as_in_dlpacks_own_header(tmp_path):
    fields = {
        "DLTensor": "data device ndim dtype shape strides byte_offset",
        "DLManagedTensor": "dl_tensor manager_ctx deleter",
        "DLManagedTensorVersioned": "version manager_ctx deleter flags dl_tensor",
        "DLPackExchangeAPI": "header.prev_api managed_tensor_allocator "
        "managed_tensor_from_py_object_no_sync "
        "managed_tensor_to_py_object_no_sync dltensor_from_py_object_no_sync current_work_stream",
    }
    facts = [f"offsetof({name}, {field})" for name in fields for field in fields[name].split()]
    facts += [
        *(f"sizeof({name})" for name in fields),
        "kDLBool",
        "kDLBfloat",
        "kDLROCM",
        "DLPACK_FLAG_BITMASK_IS_COPIED",
    ]
    prints = "".join(f'printf("%d ", (int){fact});' for fact in facts)

    def layout(first_header):
        headers = ["stddef.h", "stdio.h", first_header, "tenloom/c_api.h"]
        source = "".join(f"#include <{h}>\n" for h in headers) + f"int main() {{ {prints} }}"
        folders = (Path(torch.__file__).parent, tenloom.install_prefix())
        command = [
            "c++",
            "-x",
            "c++",
            "-",
            "-o",
            tmp_path / "layout",
            *(f"-I{f}/include" for f in folders),
        ]
        subprocess.run(command, input=source, text=True, check=True)
        return subprocess.check_output(tmp_path / "layout")

    assert layout("ATen/dlpack.h") == layout("tenloom/dlpack.h")


def test_array_protocol_and_buffers():
    t = tensor(np.arange(6, dtype="int16").reshape(2, 3))
    np.asarray(t)[0, 0] = 9
    assert t.numpy()[0, 0] == 9
    assert not np.shares_memory(np.array(t), t)
    assert np.asarray(t, "float64").dtype == np.float64
    assert bytes(memoryview(t)) == t.numpy().tobytes()
    count = sys.getrefcount(t)
    memoryview(t).release()
    assert sys.getrefcount(t) == count
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(tensor(random(2, "bfloat16")))


@pytest.mark.parametrize("view", VIEWS)
def test_pickling_copies_the_values(view):
    x = VIEWS[view](random((3, 4), "bfloat16"))
    loaded = pickle.loads(pickle.dumps(from_dlpack(x)))
    assert_same(loaded.numpy(), x)
    assert not loaded.read_only
