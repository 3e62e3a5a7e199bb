"""Times both alternatives of the scheduler's choices, and compares them with the cost model."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from operators import attention, blur, layer_norm, matmul, softmax, transposed_matmul
from worker import seconds_per_call
from workloads import aligned

import tenloom
from tenloom import te, topi

PRODUCTS = [(2, 2048, 1024), (8, 1024, 1024), (16, 768, 768), (2048, 3, 2048), (4096, 8, 64)]
PRODUCTS += [(1000, 10, 784), (6, 40, 4000), (21, 75, 40), (3, 3, 100_000), (20, 20, 5000)]
# Each row has the channels, filters, image side, window, stride and groups.
CONVOLUTIONS = [(24, 36, 22, 3, 1, 4), (163, 50, 11, 3, 1, 1), (64, 64, 58, 3, 1, 32)]
CONVOLUTIONS += [(3, 3, 256, 5, 1, 1), (32, 4, 64, 3, 2, 1), (32, 64, 66, 3, 1, 32)]


def reductions() -> Iterator[tuple[str, Any]]:
    for sizes in PRODUCTS:
        yield from (
            (op.name, op.function(te)) for op in (matmul(*sizes), transposed_matmul(*sizes))
        )
    for sizes in CONVOLUTIONS:
        channels, filters, side, window, stride, groups = sizes
        x = te.placeholder((2, channels, side, side))
        w = te.placeholder((filters, channels // groups, window, window))
        y = topi.nn.group_conv2d_nchw(x, w, stride, 0, 1, groups)
        yield f"convolution {sizes}", te.create_prim_func([x, w, y])


def chains() -> Iterator[tuple[str, Any]]:
    for rows, n in [(64, 64), (256, 768), (4096, 1024), (20_000, 12)]:
        for op in (softmax(rows, n), layer_norm(rows, n), blur(rows, n)):
            yield op.name, op.function(te)
    for sizes in [(4, 64, 64), (12, 128, 64), (1, 512, 256), (4, 1024, 32)]:
        yield attention(*sizes).name, attention(*sizes).function(te)
    for rows, depth, n in [(512, 64, 512), (512, 1024, 1024), (8192, 32, 256)]:
        x, w = te.placeholder((rows, depth)), te.placeholder((depth, n))
        y = topi.nn.softmax(topi.matmul(x, w))
        yield f"softmax of a product {rows}x{n}x{depth}", te.create_prim_func([x, w, y])
    for channels, side in [(16, 128), (64, 56), (256, 14)]:
        x = te.placeholder((2, channels, side, side))
        y = topi.nn.softmax(x, axis=1)
        yield f"softmax over {channels} channels at {side}", te.create_prim_func([x, y])


def check(functions: Iterator[tuple[str, Any]], figure: str, rival: str) -> None:
    """Forces each alternative in turn, and prints the measured and the predicted speedup.

    The tuning parameter `figure` scales the estimated cycles of one alternative. `rival` is how
    `explain` describes that alternative when it loses.
    """
    slowdowns = []
    for name, function in functions:
        estimate = re.search(
            r"about (\d+) cycles, against (\d+) (.*?)\.", tenloom.compile(function).explain()
        )
        assert estimate
        expected = (int(estimate[2]) / int(estimate[1])) ** (
            -1 if estimate[3].startswith(rival) else 1
        )
        arrays = [aligned(tuple(map(int, p.shape)), "float32", 0) for p in function.params]
        kernels = [
            tenloom.compile(function.with_attr("tenloom.tuning", {figure: percent}))
            for percent in (1, 6400)
        ]
        taken, other = (
            min(seconds_per_call(partial(kernel, *arrays), 0.02) for _ in range(3))
            for kernel in kernels
        )
        slowdowns.append((taken if expected > 1 else other) / min(taken, other))
        print(f"{name}: {other / taken:.2f}x as fast {rival}, and expected at {expected:.2f}x")
    mean = math.prod(slowdowns) ** (1 / len(slowdowns))
    print(f"The choice takes {mean:.2f}x the better one's time, and at most {max(slowdowns):.2f}x")


def main() -> None:
    check(chains(), "fusion_cycles", "in tiles")
    tenloom.set_num_threads(1)
    check(reductions(), "reduction_cycles", "with nothing packed")


if __name__ == "__main__":
    main()
