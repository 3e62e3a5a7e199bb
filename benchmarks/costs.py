"""Times both strategies on reductions that either could take, beside the cost model's choice."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from operators import matmul, transposed_matmul
from worker import seconds_per_call
from workloads import aligned

import tenloom
from tenloom import te, topi

PRODUCTS = [(2, 2048, 1024), (8, 1024, 1024), (16, 768, 768), (2048, 3, 2048), (4096, 8, 64)]
PRODUCTS += [(1000, 10, 784), (6, 40, 4000), (21, 75, 40), (3, 3, 100_000), (20, 20, 5000)]
# Channels, filters, the side, the window, the stride and groups.
CONVOLUTIONS = [(24, 36, 22, 3, 1, 4), (163, 50, 11, 3, 1, 1), (64, 64, 58, 3, 1, 32)]
CONVOLUTIONS += [(3, 3, 256, 5, 1, 1), (32, 4, 64, 3, 2, 1), (32, 64, 66, 3, 1, 32)]


def functions() -> Iterator[tuple[str, Any]]:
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


def main() -> None:
    tenloom.set_num_threads(1)
    losses = []
    for name, function in functions():
        arrays = [aligned(tuple(map(int, p.shape)), "float32", 0) for p in function.params]
        kernels = [
            tenloom.compile(function.with_attr("tenloom.tuning", {"reduction_cycles": percent}))
            for percent in (6400, 1)
        ]
        tiled, plain = (
            min(seconds_per_call(partial(kernel, *arrays), 0.02) for _ in range(3))
            for kernel in kernels
        )
        said = re.search(
            r"about (\d+) cycles, against (\d+) with (\w+)", tenloom.compile(function).explain()
        )
        assert said
        expected = (int(said[2]) / int(said[1])) ** (1 if said[3] == "nothing" else -1)
        losses.append((tiled if expected > 1 else plain) / min(tiled, plain))
        print(
            f"{name}: the tile is {plain / tiled:.2f}x as fast, and was expected at {expected:.2f}x"
        )
    mean = math.prod(losses) ** (1 / len(losses))
    print(f"The choice takes {mean:.2f}x the better one's time, and at most {max(losses):.2f}x")


if __name__ == "__main__":
    main()
