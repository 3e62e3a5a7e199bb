"""Times the compilation of long chains of stages, which should be linear in their length."""

import argparse
import os
import re
import time
from collections.abc import Callable

import tenloom
from tenloom import te


def pointwise(x: te.Tensor, number: int) -> te.Tensor:
    return te.compute(x.shape, lambda i, j: x[i, j] * 0.5 + number)


def stencil(x: te.Tensor, number: int) -> te.Tensor:
    return te.compute(x.shape, lambda i, j: x[i, j] + x[te.max(i - 1, 0), j] * number)


def centred(x: te.Tensor, number: int) -> te.Tensor:
    k = te.reduce_axis((0, x.shape[1]))
    total = te.compute(x.shape[:1], lambda i: te.sum(x[i, k], axis=k))
    return te.compute(x.shape, lambda i, j: x[i, j] - total[i] * number)


def automatic(tensors: list[te.Tensor]) -> None:
    tenloom.compile(te.create_prim_func(tensors))


def by_stages(tensors: list[te.Tensor]) -> None:
    schedule = te.create_schedule(tensors[1].op)
    last = schedule[tensors[1]]
    last.vectorize(last.split(last.op.axis[1], 16)[1])
    tenloom.build(schedule, tensors)


def with_gradient(tensors: list[te.Tensor]) -> None:
    x, y = tensors
    head = te.placeholder(y.shape)
    automatic([x, head, *te.gradient(y, x, head)])


Link = Callable[[te.Tensor, int], te.Tensor]
# For each chain: the function that adds a link, the stages in one link, the number of rows, and the
# function that compiles it.
CHAINS: dict[str, tuple[Link, int, int | tenloom.tirx.Var, Callable[[list[te.Tensor]], None]]] = {
    "pointwise": (pointwise, 1, 256, automatic),
    "stencils": (stencil, 1, 256, automatic),
    "reductions": (centred, 2, 256, automatic),
    "symbolic stencils": (stencil, 1, te.var("rows"), automatic),
    "one stage scheduled": (stencil, 1, 256, by_stages),
    "gradient": (pointwise, 1, 256, with_gradient),
}


def seconds_for(name: str, stages: int) -> float:
    link, per_link, rows, build = CHAINS[name]
    start = time.perf_counter()
    x = y = te.placeholder((rows, 64))
    for number in range(stages // per_link):
        y = link(y, number + 2)
    build([x, y])
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for names")
    parser.add_argument("--stages", type=int, nargs=2, default=[1000, 10000])
    arguments = parser.parse_args()
    os.environ["TENLOOM_CACHE"] = "off"
    for name in filter(re.compile(arguments.only).search, CHAINS):
        short, long = (seconds_for(name, stages) for stages in arguments.stages)
        print(f"{name:<22}{short:8.2f} s{long:8.2f} s{long / short:8.1f}x", flush=True)


if __name__ == "__main__":
    main()
