import numpy as np
import pytest
import torch
from helpers.support import DTYPES, assert_same, random

import tenloom
from tenloom.runtime import empty, from_dlpack, tensor


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_tensor_copies_and_keeps_the_dtype(dtype, shape):
    x = random(shape, dtype)
    t = tensor(x)
    assert (t.shape, t.dtype, t.device, t.ndim) == (shape, dtype, tenloom.cpu(), len(shape))
    assert_same(t.numpy(), x)
    assert not np.shares_memory(np.asarray(t), x)
    assert not np.shares_memory(np.asarray(t), t.numpy())
    assert t.data_ptr() % 64 == 0


def test_tensor_takes_what_numpy_and_torch_can_hold():
    assert_same(tensor([[1, 2]]).numpy(), np.array([[1, 2]]))
    assert_same(tensor(np.arange(3, dtype=">i4")).numpy(), np.arange(3, dtype="int32"))
    assert_same(tensor(torch.nn.Parameter(torch.eye(2)).T).numpy(), np.eye(2, dtype="float32"))
    with pytest.raises(TypeError, match="numbers"):
        tensor(["text"])


def test_copyfrom_converts_and_copyto_does_not():
    t = empty((2, 2))
    assert t.copyfrom([[1, 2], [3, 4]]) is t
    t[:] = t.numpy().T.astype("float64")
    other = empty((2, 2))
    assert t.copyto(other) is other
    assert other.numpy().tolist() == t.copyto(tenloom.cpu()).numpy().tolist() == [[1, 3], [2, 4]]
    with pytest.raises(ValueError, match=r"shape \(3,\) into one of shape \(2, 2\)"):
        t.copyfrom([1, 2, 3])
    with pytest.raises(TypeError, match="float32 into a tensor of int32"):
        t.copyto(empty((2, 2), "int32"))
    with pytest.raises(ValueError, match=r"t\[:\]"):
        t[0] = 1


def test_a_copy_may_overlap_its_source():
    x = np.arange(100)
    from_dlpack(x).copyfrom(x[::-1])
    assert_same(x, np.arange(100)[::-1])


def test_views_share_bytes_and_stay_within_their_parent():
    x = np.arange(8, dtype="int32")
    middle = tensor(x)._create_view((4,), relative_byte_offset=8)
    inner = middle._create_view((2, 2), "int16", 4)
    inner.copyfrom(np.zeros((2, 2)))
    assert middle.numpy().tolist() == [2, 0, 0, 5]
    with pytest.raises(ValueError, match="does not fit in a tensor of 16 bytes"):
        middle._create_view((4,), relative_byte_offset=4)
    with pytest.raises(ValueError, match="contiguous"):
        from_dlpack(x[::2])._create_view((2,))


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ([(-1,)], ValueError, "negative"),
        ([(2**40, 2**40)], ValueError, "larger than"),
        ([(2**55,)], MemoryError, "cannot allocate"),
        ([(1.5,)], TypeError, "integers"),
        ([(1,), "real"], ValueError, "unknown dtype"),
        ([(1,), "float32", tenloom.cuda()], RuntimeError, "cuda:0"),
    ],
)
def test_empty_refuses(arguments, kind, message):
    with pytest.raises(kind, match=message):
        empty(*arguments)


def test_text():
    t = tensor(np.array([1, 2], "float32"))
    assert str(t) == "[1. 2.]"
    assert repr(t) == "<tenloom.runtime.Tensor shape=(2,), cpu:0>\narray([1., 2.], dtype=float32)"
    assert (repr(t.dtype), t.dtype.bits, t.dtype.lanes, t.dtype.itemsize) == (
        "dtype('float32')",
        32,
        1,
        4,
    )
