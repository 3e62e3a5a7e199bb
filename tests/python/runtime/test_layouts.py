"""Kernels take tensors as they lie."""

import numpy as np
import pytest
import torch
from helpers.capsules import Producer
from helpers.support import assert_close, assert_same, build, matmul, random

import tenloom
from tenloom import te, tirx

ROWS, COLUMNS = te.var("rows"), te.var("columns")


@pytest.fixture(scope="module")
def add_row_number():
    a = te.placeholder((ROWS, COLUMNS), "float64", name="A")
    return build(a, te.compute(a.shape, lambda i, j: a[i, j] + i, name="B"))


def odd_address(x):
    moved = np.empty(x.nbytes + 1, "uint8")[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def field_of_a_record(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


WRITABLE = {
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[1:, 1::2],
    "reversed": lambda x: x[::-1, ::-1],
    "one column": lambda x: x[:, 2:3],
    "odd address": odd_address,
    "empty": lambda x: x[:0],
}
READABLE = WRITABLE | {
    "broadcast": lambda x: np.broadcast_to(x[0], (7, 40)),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 3),
    "record": field_of_a_record,
    "big-endian": lambda x: x.astype(">f8"),
}


@pytest.mark.parametrize("view", READABLE)
def test_any_view_as_an_input(add_row_number, view):
    x = READABLE[view](random((50, 40), "float64"))
    for _ in range(3):
        out = np.empty(x.shape)
        add_row_number(x, out)
        assert_same(out, x + np.arange(len(x))[:, None])


@pytest.mark.parametrize("view", WRITABLE)
def test_any_view_as_an_output_leaves_the_rest_alone(add_row_number, view):
    memory, twin = np.zeros((2, 50, 40))
    out, expected = WRITABLE[view](memory), WRITABLE[view](twin)
    x = random(out.shape, "float64")
    add_row_number(x, out)
    expected[...] = x + np.arange(len(x))[:, None]
    assert_same(out, expected)
    assert_same(memory, twin)


def test_reversed_columns(add_row_number):
    out = np.empty((3, 4))
    add_row_number(np.arange(12.0).reshape(3, 4)[:, ::-1], out)
    assert out[0].tolist() == [3, 2, 1, 0]


def test_outputs_that_cannot_hold_the_result_are_refused(add_row_number):
    x = np.zeros((3, 4))
    frozen = x.copy()
    frozen.flags.writeable = False
    add_row_number(frozen, x)
    for out, message in [
        (frozen, "read-only"),
        (tenloom.runtime.from_dlpack(frozen), "read-only"),
        (torch.zeros(4).double().expand(3, 4), "distinct"),
        (torch.zeros(6).double().unfold(0, 4, 1), "distinct"),
        (x.astype(">f8"), "byte order"),
    ]:
        with pytest.raises(tenloom.error.Error, match=f"'B'.*{message}"):
            add_row_number(x, out)


def test_inputs_and_outputs_may_overlap():
    n = te.var("n")
    a = te.placeholder((n,), "int64")
    reverse = build(a, te.compute((n,), lambda i: a[n - 1 - i]))
    for x in (np.arange(100_000), torch.arange(100_000)):
        reverse(x, x)
        assert x.tolist() == list(range(100_000))[::-1]
    x = np.arange(10)
    reverse(x[:7], x[3:])
    assert x.tolist() == [0, 1, 2, 6, 5, 4, 3, 2, 1, 0]


def test_a_compact_tensor_is_not_copied_at_any_alignment_or_unit_stride():
    seen = []
    tenloom.register_func("layouts.address", lambda x, _: seen.append(x.data_ptr()), override=True)
    a = te.placeholder((1, COLUMNS))
    spy = build(
        a, te.extern((), [a], lambda ins, outs: tirx.call_packed("layouts.address", *ins, *outs))
    )
    offset = np.zeros(78, "float32")[None, 1:]
    unit_strides = torch.zeros(77).as_strided((1, 77), (1, 1))
    producer = Producer(shape=(1, 9), strides=(1, 1))
    for x in (offset, unit_strides, producer.capsule()):
        spy(x, np.empty((), "float32"))
    assert seen == [offset.ctypes.data, unit_strides.data_ptr(), producer.values.ctypes.data]


def test_a_transposed_input_that_recurs_gets_a_kernel_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("TENLOOM_CACHE", str(tmp_path))
    kernel = build(*matmul(ROWS, 90, 70))
    x, w, out = torch.rand(33, 70), torch.nn.Parameter(torch.rand(90, 70)), torch.empty(33, 90)
    compiled = []
    for left in [x] * 3 + [x.T.contiguous().T] * 3:
        kernel(left, w.T, out.zero_())
        assert_close(out.numpy(), (x @ w.T).detach().numpy())
        compiled.append(len(list((tmp_path / "kernels").iterdir())))
    assert compiled == [1, 2, 2, 2, 3, 3]
    with pytest.raises(ValueError, match=r"expected shape \(70, 90\), got \(70, 80\)"):
        kernel(x, w[:80].T, out)


def test_autograd_learns_of_a_write(add_row_number):
    weight, saved = torch.ones(2, 2).double().requires_grad_(), torch.ones(2, 2).double()
    loss = (weight * saved).sum()
    add_row_number(saved, np.empty((2, 2)))
    with pytest.raises(ValueError, match="shape"):
        add_row_number(np.ones((3, 3)), saved)
    loss.backward(retain_graph=True)
    add_row_number(np.ones((1, 2)), saved[1:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_output_that_requires_grad_is_refused_in_grad_mode(add_row_number):
    parameter = torch.nn.Parameter(torch.zeros(2, 1).double())
    with pytest.raises(ValueError, match=r"'B'.*no_grad"):
        add_row_number(np.ones((2, 1)), parameter)
    assert not parameter.any()
    with torch.no_grad():
        add_row_number(np.ones((2, 1)), parameter)
    with torch.inference_mode():
        out = torch.empty(2, 1).double()
        add_row_number(parameter, out)
    assert out.tolist() == [[1], [3]]


def test_autograd_learns_of_a_write_through_an_imported_tensor(add_row_number):
    x = np.ones((2, 2))
    indirect = tenloom.runtime.convert(lambda a, b: add_row_number(a, b))
    for write in (
        lambda out: indirect(x, out),
        lambda out: tenloom.runtime.from_dlpack(out).copyfrom(x),
    ):
        weight, saved = torch.ones(2, 2).double().requires_grad_(), torch.ones(2, 2).double()
        loss = (weight * saved).sum()
        write(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with pytest.raises(ValueError, match="no_grad"):
        indirect(x, weight)


@pytest.mark.parametrize("first_row", [0, 1, 4000])
def test_a_torch_tensor_with_no_memory_is_refused(add_row_number, first_row):
    whole = torch.zeros(4002, 2).double()
    view = whole[first_row:]
    whole.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match=r"'A'.*freed"):
        add_row_number(view, np.empty(view.shape))
    with pytest.raises(ValueError, match=r"freed|no data"):
        tenloom.runtime.from_dlpack(view)
