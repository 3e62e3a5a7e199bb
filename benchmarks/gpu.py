"""Races Tenloom against PyTorch on a CUDA device. Neither side uses TF32."""

import argparse
import dataclasses
import statistics
import sys
from collections.abc import Callable
from typing import Any

import operators as ops
import torch
from operators import GROUPS, Operator

import tenloom
from tenloom import te

ROUNDS = 9
CALLS = 10
# The allowed error, relative to the largest magnitude in the result.
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def in_dtype(dtype: str, *operators: Operator) -> list[Operator]:
    def changed(op: Operator) -> Operator:
        # Under TVM's rules, arithmetic with a Python float promotes to float32, so cast back.
        def formula(*args: Any) -> Any:
            result = op.formula(*args)
            return result if result.dtype == dtype else result.astype(dtype)

        name = f"{op.name.removesuffix(' float32')} {dtype}"
        return dataclasses.replace(op, name=name, dtype=dtype, formula=formula)

    return list(map(changed, operators))


# The CPU benchmarks' sizes fit in a GPU's cache, and these do not.
LARGE_MAPS_AND_ROWS = [
    ops.add(2**26),
    ops.gelu(2**26),
    ops.softmax(32768, 1024),
    ops.softmax(4096, 8192),
    ops.layer_norm(16384, 4096),
    ops.sums(8192, 8192, 1),
    ops.sums(8192, 8192, 0),
    ops.transpose(8192, 8192),
]
PRODUCTS = [
    *(ops.matmul(n, n, n) for n in (512, 1024, 2048, 4096)),
    ops.matmul(1000, 3000, 520),
    ops.transposed_matmul(4096, 4096, 4096),
    ops.transposed_matmul(64, 4096, 4096),
    ops.transposed_matmul(1, 8192, 8192),
    ops.batched(96, 512, 512, 64),
    ops.dense(4096, 3072, 768),
]
CONVOLUTIONS = [
    ops.convolution(64, 64, 56, 3, batch=32),
    ops.convolution(256, 1024, 14, 1, batch=32),
    ops.convolution(128, 128, 56, 3, is_depthwise=True, batch=32),
]
ATTENTION = [ops.attention(32, 1024, 64), ops.attention(32, 2048, 128, is_causal=True)]
RACES = {
    "maps and rows": [
        *GROUPS["memory"],
        *LARGE_MAPS_AND_ROWS,
        *in_dtype("bfloat16", *LARGE_MAPS_AND_ROWS),
    ],
    "float32 products": PRODUCTS,
    "16-bit products": [*in_dtype("float16", *PRODUCTS), *in_dtype("bfloat16", *PRODUCTS)],
    "convolutions": [*CONVOLUTIONS, *in_dtype("float16", *CONVOLUTIONS)],
    "attention": [*ATTENTION, *in_dtype("float16", *ATTENTION)],
    "custom": GROUPS["custom"],
}


def replayable(call: Callable[[], Any]) -> Any:
    """Captures the calls in a CUDA graph, so that neither side's time includes Python's
    overhead."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        call()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(CALLS):
            call()
    return graph


def seconds_of(graph: Any) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / CALLS


def race(operator: Operator) -> tuple[float, bool]:
    """Gives Tenloom's speedup over PyTorch, and whether its result agrees with one in float64."""
    dtype = getattr(torch, operator.dtype)
    inputs = [torch.randn(shape, dtype=dtype, device="cuda") for shape in operator.shapes]
    wanted = operator.with_torch(torch, *(x.double() for x in inputs))
    result = torch.full(wanted.shape, torch.nan, dtype=dtype, device="cuda")
    kernel = tenloom.compile(operator.function(te), "cuda")
    sides = [
        replayable(lambda: kernel(*inputs, result)),
        replayable(lambda: operator.with_torch(torch, *inputs)),
    ]
    times = [list(map(seconds_of, sides)) for _ in range(ROUNDS)]
    error = ((result - wanted).abs().max() / wanted.abs().max()).item()
    is_right = error <= TOLERANCES[operator.dtype]
    lead = statistics.median(theirs / ours for ours, theirs in times)
    seconds = statistics.median(ours for ours, _ in times)
    rate = f"{operator.flops / seconds / 1e12:7.1f} TFLOPS" if operator.flops else ""
    verdict = "" if is_right else f"  WRONG by {error:.1e}"
    print(f"  {operator.name:<56}{seconds * 1e6:9.1f} us{lead:6.2f}x{rate}{verdict}")
    return lead, is_right


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="race only the groups that have one of these")
    words = parser.parse_args().words or [""]
    if not (tenloom.cuda().exist and torch.cuda.is_available()):
        print("There is no CUDA device to race on.")
        return False
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    print(f"{tenloom.cuda().device_name}, PyTorch {torch.__version__}")
    wrong = 0
    for group, operators in RACES.items():
        if any(word in group for word in words):
            leads, rights = zip(*map(race, operators), strict=True)
            wrong += rights.count(False)
            print(f"{group}: geometric mean {statistics.geometric_mean(leads):.2f}x")
    print(f"{wrong} wrong")
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main())
