"""The workloads of `race.py`. Each gives every side the same inputs and the same kind of output."""

from __future__ import annotations

import runpy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import narrow
import numpy as np
import unusual
from differentiated import grid_sample, group_norm, library_softmax, selective_scan
from numpy.typing import NDArray
from operators import GROUPS, Operator, at_random, convolution, l1_distance, matmul, softmax

TUTORIALS = Path(__file__).parents[1] / "examples" / "schedules"
ON_NUMPY = "tenloom on numpy"

Array = NDArray[Any]
# A call to time, and a way to read its result.
Entry = tuple[Callable[[], Any], Callable[[], Array]]


def aligned_copy(values: Array) -> Array:
    """Copies an array to a 64-byte boundary, where PyTorch's own tensors start."""
    raw = np.empty(values.nbytes + 64, np.uint8)
    array = raw[-raw.ctypes.data % 64 :][: values.nbytes].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def aligned(shape: tuple[int, ...], dtype: str, seed: int) -> Array:
    return aligned_copy(np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype))


def as_tensor(array: Array) -> Any:
    torch = import_module("torch")
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_array(tensor: Any) -> Array:
    return (tensor.float() if tensor.dtype == import_module("torch").bfloat16 else tensor).numpy()


@dataclass(frozen=True)
class Workload:
    name: str
    flops: float
    reference: Callable[[], Array]
    # Tenloom's variants start with "tenloom"; every other side is a peer.
    sides: dict[str, Callable[[], Entry]]
    # Whether the first side's time is compared with the sum of the others' times.
    is_a_sum: bool = False
    group: str = ""
    operator: Operator | None = None


def matmul_function(m: Any, n: Any, depth: Any, dtype: str) -> Any:
    from tenloom import te

    a = te.placeholder((m, depth), dtype, name="A")
    b = te.placeholder((depth, n), dtype, name="B")
    k = te.reduce_axis((0, depth), name="k")
    c = te.compute((m, n), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="C")
    return te.create_prim_func([a, b, c])


def symbolic_matmul(n: int, dtype: str) -> Workload:
    def arrays() -> list[Array]:
        return [aligned((n, n), dtype, seed) for seed in range(3)]

    def with_tenloom(symbolic: bool) -> Entry:
        import tenloom

        sizes = [tenloom.te.var(name) if symbolic else n for name in "mnk"]
        a, b, c = arrays()
        return partial(tenloom.compile(matmul_function(*sizes, dtype)), a, b, c), lambda: c

    def with_numpy() -> Entry:
        a, b, c = arrays()
        return partial(np.matmul, a, b, out=c), lambda: c

    def reference() -> Array:
        a, b, _ = arrays()
        return a.astype("float64") @ b.astype("float64")

    sides = {
        "tenloom": partial(with_tenloom, False),
        "tenloom symbolic": partial(with_tenloom, True),
        "numpy": with_numpy,
    }
    return Workload(f"matmul {n} with symbolic sizes", 2.0 * n**3, reference, sides)


def hand_scheduled(n: int) -> Workload:
    """The last step of each matmul tutorial."""

    def with_tutorial(style: str) -> Entry:
        import tenloom

        tutorial = runpy.run_path(str(TUTORIALS / f"matmul_by_{style}.py"))
        a, b, c = (aligned((n, n), "float32", seed) for seed in range(3))
        return partial(tenloom.compile(tutorial["threaded"](n)), a, b, c), lambda: c

    plain = symbolic_matmul(n, "float32")
    sides = {f"tenloom by {style}": partial(with_tutorial, style) for style in ("stages", "blocks")}
    return Workload(
        f"matmul {n} by hand",
        plain.flops,
        plain.reference,
        {**sides, "numpy": plain.sides["numpy"]},
    )


def from_operator(operator: Operator, group: str) -> Workload:
    """Races one operator.

    Not all of PyTorch's operators take an output, so every side allocates one in each call.
    """

    def arrays() -> list[Array]:
        if operator.inputs:
            return list(map(aligned_copy, operator.inputs()))
        return [aligned(shape, operator.dtype, seed) for seed, shape in enumerate(operator.shapes)]

    def with_compiler(package: str) -> Entry:
        import torch

        compiler = import_module(package)
        function = operator.function(compiler.te)
        kernel = compiler.compile(function, target="llvm")["main"]
        inputs = list(map(as_tensor, arrays()))
        if operator.races_torch:
            like = operator.with_torch(torch, *inputs).contiguous()
        else:
            like = torch.empty(tuple(map(int, function.params[-1].shape)))

        def call() -> Any:
            out = torch.empty_like(like)
            kernel(*inputs, out)
            return out

        return call, lambda: as_array(call())

    def with_torch(compiles: bool) -> Entry:
        import torch
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        function = partial(operator.with_torch, torch)
        if compiles:
            if not pick_vec_isa():
                raise RuntimeError("torch.compile found no vector instructions")
            torch.compiler.reset()
            function = torch.compile(function, dynamic=False, fullgraph=True)
        call = partial(function, *map(as_tensor, arrays()))
        return call, lambda: as_array(call())

    def with_numpy() -> Entry:
        assert operator.with_numpy
        call = partial(operator.with_numpy, *arrays())
        return call, call

    def with_peer(name: str) -> Entry:
        call = operator.peers[name](*arrays())
        return call, call

    def on_numpy_arrays() -> Entry:
        tenloom = import_module("tenloom")
        function = operator.function(tenloom.te)
        kernel, inputs = tenloom.compile(function)["main"], arrays()
        shape = tuple(map(int, function.params[-1].shape))

        def call() -> Array:
            out = np.empty(shape, operator.dtype)
            kernel(*inputs, out)
            return out

        return call, call

    def reference() -> Array:
        torch = import_module("torch")
        return operator.with_torch(torch, *(as_tensor(x).double() for x in arrays())).numpy()

    sides = {"tenloom": partial(with_compiler, "tenloom")}
    if operator.races_torch:
        sides |= {"torch": partial(with_torch, False), "torch.compile": partial(with_torch, True)}
    if group in GROUPS:
        sides["apache-tvm"] = partial(with_compiler, "tvm")
    sides |= {name: partial(with_peer, name) for name in operator.peers}
    if operator.with_numpy:
        sides["numpy"] = with_numpy
        # Some of these operators take less time than PyTorch needs to allocate a tensor, so Tenloom
        # also runs on NumPy's arrays.
        if group not in GROUPS:
            sides[ON_NUMPY] = on_numpy_arrays
    return Workload(operator.name, operator.flops, reference, sides, group=group, operator=operator)


def small_call(library: str) -> Workload:
    """The cost of a call: the sum of two vectors of 16 floats, into a third."""

    def tensors() -> list[Any]:
        arrays = [aligned((16,), "float32", seed) for seed in range(3)]
        return (
            arrays if library == "numpy" else list(map(import_module("torch").from_numpy, arrays))
        )

    def with_compiler(package: str) -> Entry:
        compiler = import_module(package)
        te = compiler.te
        x, y = te.placeholder((16,)), te.placeholder((16,))
        func = te.create_prim_func([x, y, te.compute((16,), lambda i: x[i] + y[i])])
        # Call the function itself, which in Apache TVM is quicker than calling the executable.
        add = compiler.compile(func, target="llvm")["main"]
        a, b, c = tensors()
        return lambda: add(a, b, c), lambda: np.from_dlpack(c)

    def with_library() -> Entry:
        add = import_module(library).add
        a, b, c = tensors()
        return lambda: add(a, b, out=c), lambda: np.from_dlpack(c)

    sides = {"tenloom": partial(with_compiler, "tenloom"), library: with_library}
    if library == "torch":
        sides["apache-tvm"] = partial(with_compiler, "tvm")
    return Workload(
        f"call on three {library} tensors",
        0,
        lambda: aligned((16,), "float32", 0) + aligned((16,), "float32", 1),
        sides,
    )


def training(operator: Operator) -> Workload:
    """Races an operator's forward pass, followed by the gradient of every input."""

    def entry(make: Callable[[Any], Any], dtype: str = operator.dtype) -> Entry:
        import torch

        arrays = [aligned(shape, operator.dtype, i) for i, shape in enumerate(operator.shapes)]
        inputs = [torch.from_numpy(x.astype(dtype, copy=False)).requires_grad_() for x in arrays]
        function = make(torch)
        head = aligned(function(*inputs).shape, operator.dtype, len(inputs))
        heads = torch.from_numpy(head.astype(dtype, copy=False))

        def call() -> list[Any]:
            output = function(*inputs)
            return [output.detach(), *torch.autograd.grad(output, inputs, heads)]

        # The results are compared as one array, so each is normalised by its largest magnitude.
        return call, lambda: np.concatenate([(x / x.abs().max()).numpy().ravel() for x in call()])

    def with_tenloom(_: Any) -> Any:
        tenloom = import_module("tenloom")
        return tenloom.jit(partial(operator.formula, tenloom.te))

    def with_torch(torch: Any) -> Any:
        return partial(operator.with_torch, torch)

    def compiled(torch: Any) -> Any:
        torch.compiler.reset()
        return torch.compile(with_torch(torch), dynamic=False, fullgraph=True)

    makers = {"tenloom": with_tenloom, "torch": with_torch, "torch.compile": compiled}
    return Workload(
        f"{operator.name}, forward and backward",
        3 * operator.flops,
        lambda: entry(makers["torch"], "float64")[1](),
        {name: partial(entry, make) for name, make in makers.items()},
        group="training",
    )


def jitted_call() -> Workload:
    """The sum of two vectors of 16 floats, in a new tensor."""

    def entry(is_jitted: bool) -> Entry:
        import torch

        add = import_module("tenloom").jit(lambda x, y: x + y) if is_jitted else torch.add
        a, b = (torch.from_numpy(aligned((16,), "float32", seed)) for seed in range(2))
        return lambda: add(a, b), lambda: add(a, b).numpy()

    sides = {"tenloom": partial(entry, True), "torch": partial(entry, False)}
    return Workload("call of a jitted function", 0, small_call("torch").reference, sides)


def alternation(n: int) -> Workload:
    """A matmul and a parallel PyTorch operator in turn, so that each library's threads idle while
    the other's work. The first side is compared with the sum of the other two."""

    def entry(with_matmul: bool, with_torch: bool) -> Entry:
        import torch

        import tenloom

        a, b, c = (torch.from_numpy(aligned((n, n), "float32", seed)) for seed in range(3))
        kernel = partial(tenloom.compile(matmul_function(n, n, n, "float32")), a, b, c)
        x, y = torch.rand(2, 1 << 19)
        operator = partial(torch.add, x, x, out=y)
        kernel()
        if with_matmul and with_torch:
            return lambda: (kernel(), operator()), c.numpy
        return kernel if with_matmul else operator, c.numpy

    sides = {
        "both in turn": partial(entry, True, True),
        "matmul alone": partial(entry, True, False),
        "torch.add alone": partial(entry, False, True),
    }
    reference = symbolic_matmul(n, "float32").reference
    return Workload(f"matmul {n} alternating with torch", 0, reference, sides, is_a_sum=True)


def all_workloads() -> Iterator[Workload]:
    groups = {**GROUPS, **narrow.GROUPS, **unusual.GROUPS, "random": at_random(100)}
    for group, operators in groups.items():
        yield from (from_operator(operator, group) for operator in operators)
    for n in (137, 1024):
        yield symbolic_matmul(n, "float32")
    yield hand_scheduled(1024)
    yield small_call("torch")
    yield small_call("numpy")
    yield alternation(256)
    yield jitted_call()
    yield training(l1_distance(1024, 1024, 64))
    yield training(matmul(1024, 1024, 1024))
    yield training(convolution(64, 64, 56, 3))
    yield training(softmax(2048, 1024))
    yield training(library_softmax(2048, 1024))
    yield training(group_norm(8, 128, 32, 32))
    yield training(grid_sample(8, 32, 64))
    yield training(selective_scan(128, 2, 256, 16))
