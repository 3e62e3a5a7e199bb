"""The registry, values that cross it, and kernels that call out."""

import ctypes
import os
import pickle
import subprocess
import threading
import traceback

import numpy as np
import pytest
import torch
from helpers.support import assert_close, assert_same, build, matmul, random, run

import tenloom
from tenloom import te, tirx


@pytest.fixture
def register():
    before = set(tenloom.list_global_func_names())
    yield tenloom.register_func
    for name in set(tenloom.list_global_func_names()) - before:
        tenloom.remove_global_func(name)


def test_registering_overriding_and_removing(register):
    @register
    def first():
        return 1

    register("test.second")(lambda: 2)
    assert isinstance(first, tenloom.Function)
    assert {"first", "test.second"} <= set(tenloom.list_global_func_names())
    assert pickle.loads(pickle.dumps(tenloom.get_global_func("test.second")))() == 2
    with pytest.raises(ValueError, match="'first' is registered already"):
        register("first", lambda: 3)
    register("first", lambda: 3, override=True)
    assert (first(), tenloom.get_global_func("first")()) == (1, 3)
    tenloom.remove_global_func("first")
    assert tenloom.get_global_func("first", allow_missing=True) is None
    for missing in (tenloom.get_global_func, tenloom.remove_global_func):
        with pytest.raises(ValueError, match="'first'"):
            missing("first")
    with pytest.raises(TypeError, match="expected a function"):
        register("test.number", 5)


echo = tenloom.runtime.convert(lambda value: value)


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**63),
        2**64 - 1,
        1.5,
        "",
        "grö\0ße",
        b"\0\xff",
        tenloom.cuda(1),
        tenloom.DataType("int8"),
    ],
    ids=repr,
)
def test_a_plain_value_crosses_as_itself(value):
    assert echo(value) == value
    assert type(echo(value)) is type(value)


def test_containers_tensors_functions_and_nodes_cross():
    x, node = torch.ones(3), te.var("n") + 1
    module = build(*matmul(1, 1, 1))
    out = echo({"list": [1, (2.0, "a")], 3: x, "f": abs, "node": node, "module": module})
    assert isinstance(out, tenloom.runtime.Map)
    assert out["list"] == [1, [2.0, "a"]]
    assert out[3].data_ptr() == x.data_ptr()
    assert out["f"](-2) == 2
    assert out["node"].same_as(node)
    assert out["module"].implements_function("main")
    assert (echo(np.float32(2)), echo(bytearray(b"a")), echo(ctypes.c_void_p(8)).value) == (
        2,
        b"a",
        8,
    )


def test_what_cannot_cross_says_so():
    endless = []
    endless.append(endless)
    for value, kind in [
        (object(), TypeError),
        (2**64, ValueError),
        (1j, TypeError),
        (endless, RecursionError),
    ]:
        with pytest.raises(kind):
            echo(value)
    with pytest.raises(TypeError, match="type set"):
        tenloom.runtime.convert(set)()


def test_an_extern_stage_between_computes(register):
    @register("test.sort")
    def sort(x, values, order, descending, label, scale):
        assert (x.read_only, values.read_only, label, scale) == (True, False, "rows", 0.1)
        positions = np.argsort(np.asarray(x))[:, :: -1 if descending else 1]
        order.copyfrom(positions)
        tenloom.runtime.tensor(np.take_along_axis(np.asarray(x), positions, 1)).copyto(values)

    a = te.placeholder((te.var("n"), 6))
    negated = te.compute(a.shape, lambda i, j: -a[i, j])
    values, order = te.extern(
        [a.shape, a.shape],
        [negated],
        lambda ins, outs: tirx.call_packed("test.sort", *ins, *outs, True, "rows", 0.1),
        dtype=["float32", "int64"],
    )
    out = te.compute(a.shape, lambda i, j: values[i, j] * 2)
    x = random((4, 6))
    results = run(build(a, out, order), [x], x, x.argsort())
    assert_same(results[0], -2 * np.sort(x))
    assert_same(results[1], x.argsort())


def test_a_tensor_that_a_callback_keeps_stays_valid(register):
    kept = []
    register("test.keep", lambda x, out: kept.append(x))
    temporary = te.compute((100_000,), lambda i: i)
    build(te.extern((), [temporary], lambda ins, outs: tirx.call_packed("test.keep", *ins, *outs)))(
        np.empty((), "int32")
    )
    build(*matmul(300, 300, 300))(*np.ones((3, 300, 300), "float32"))
    assert_same(kept[0].numpy(), np.arange(100_000, dtype="int32"))


def test_callbacks_from_a_parallel_loop(register):
    second_thread = threading.Event()
    threads = set()

    @register("test.square")
    def square(i):
        threads.add(threading.get_ident())
        if len(threads) > 1:
            second_thread.set()
        assert second_thread.wait(60)
        return i * i + 0.5

    kernel = build(
        te.compute((200,), lambda i: tirx.call_packed("test.square", i, dtype="float64"))
    )
    out = np.empty(200)
    tenloom.set_num_threads(3)
    try:
        kernel(out)
    finally:
        tenloom.set_num_threads(0)
    assert_same(out, np.arange(200) ** 2 + 0.5)


def test_a_call_runs_exactly_as_written(register):
    calls = []
    register("test.count", lambda: calls.append(0) or len(calls))
    count = tirx.call_packed("test.count")
    out = np.empty((), "int32")
    build(te.compute((), lambda: count * 0 + (count - count)))(out)
    assert (out, len(calls)) == (-1, 3)


class OwnError(Exception):
    pass


@pytest.mark.parametrize("culprit", [0, 150, 299])
def test_an_exception_reaches_the_outer_caller_as_itself(register, culprit):
    error = OwnError("inner", culprit)

    def raise_deep_inside(i):
        if i == culprit:
            raise error

    register("test.raise", raise_deep_inside)
    kernel = build(te.compute((300,), lambda i: tirx.call_packed("test.raise", i)))
    outer = register("test.outer", lambda: kernel(np.empty(300, "int32")))
    with pytest.raises(OwnError) as caught:
        outer()
    assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "raise_deep_inside"


def test_a_function_is_looked_up_when_it_is_called(register):
    kernel = build(te.compute((), lambda: tirx.call_packed("test.late")))
    out = np.empty((), "int32")
    with pytest.raises(ValueError, match=r"test\.late"):
        kernel(out)
    register("test.late", lambda: "text")
    with pytest.raises(TypeError, match=r"expected int from 'test\.late', and got str"):
        kernel(out)
    register("test.late", lambda: 7, override=True)
    kernel(out)
    assert out == 7


def test_a_registered_kernel_is_called_by_another(register):
    register("test.matmul", build(*matmul(70, 70, 70))["main"])
    a = te.placeholder((70, 70))
    square = te.extern(
        a.shape, [a], lambda ins, outs: tirx.call_packed("test.matmul", *ins, *ins, *outs)
    )
    x = random((70, 70))
    assert_close(run(build(a, square), [x], x), x @ x)


def test_c_functions(tmp_path):
    source = "void test_fill(short* out, long n, signed char v) { while (n--) out[n] = v; }"
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "c.so"],
        input=source,
        text=True,
        check=True,
    )

    def fill(ins, outs):
        return tirx.call_extern(
            "void",
            "test_fill",
            outs[0].data,
            outs[0].shape[0].astype("int64"),
            te.const(-3, "int8"),
        )

    filled = te.extern((te.var("n"),), [], fill, dtype="int16")
    roots = te.compute(
        filled.shape,
        lambda i: tirx.call_extern("float64", "cbrt", (filled[i] * i).astype("float64")),
    )
    kernel = build(roots)
    with pytest.raises(ValueError, match="no C function 'test_fill'"):
        kernel(np.empty(9))
    ctypes.CDLL(str(tmp_path / "c.so"), ctypes.RTLD_GLOBAL)
    assert_close(run(kernel, [], np.empty(9)), np.cbrt(-3.0 * np.arange(9)))


def test_other_threads_run_while_a_kernel_does():
    """The kernel reads a pipe that only another Python thread writes."""
    readable, writable = os.pipe()
    wait = te.extern(
        (1,),
        [],
        lambda _, outs: tirx.call_extern("int64", "read", readable, outs[0], te.const(1, "int64")),
        dtype="uint8",
    )
    kernel, out = build(wait), np.zeros(1, "uint8")
    writer = threading.Timer(0.05, os.write, (writable, b"\7"))
    writer.start()
    kernel(out)
    writer.join()
    os.close(readable)
    os.close(writable)
    assert out[0] == 7


@pytest.mark.parametrize("size", [4, 2**24])
def test_an_array_in_a_traceback_can_still_be_read(register, size):
    @register("test.give_up")
    def give_up(temporary, argument, out):
        raise OwnError(np.asarray(temporary), np.asarray(argument))

    a = te.placeholder((size,))
    doubled = te.compute(a.shape, lambda i: a[i] * 2)
    kernel = build(
        a, te.extern((), [doubled, a], lambda i, o: tirx.call_packed("test.give_up", *i, *o))
    )
    with pytest.raises(OwnError) as caught:
        kernel(np.ones(size, "float32"), np.empty((), "float32"))
    build(*matmul(300, 300, 300))(*np.zeros((3, 300, 300), "float32"))
    assert [(array.min(), array.max()) for array in caught.value.args] == [(2, 2), (1, 1)]


def test_an_extern_stage_ignores_its_result_and_cannot_recur_for_ever(register):
    a = te.placeholder((3,))
    kernel = build(a, te.extern(a.shape, [a], lambda i, o: tirx.call_packed("test.copy", *i, *o)))
    register("test.copy", lambda x, out: out.copyfrom(x))
    x = random(3)
    assert_same(run(kernel, [x], x), x)
    register("test.copy", kernel["main"], override=True)
    with pytest.raises(RuntimeError, match="nest more than 100 deep"):
        run(kernel, [x], x)
