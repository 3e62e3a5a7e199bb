"""Jitted functions that other processes can import, and a way to count traces."""

import tenloom
from tenloom import te


@tenloom.jit
def l1_distance(x, y):
    k = te.reduce_axis((0, x.shape[1]))
    return te.compute(
        (x.shape[0], y.shape[0]), lambda i, j: te.sum(te.abs(x[i, k] - y[j, k]), axis=k)
    )


def plain_l1_distance(x, y):
    return abs(x[:, None] - y).sum(-1)


def counted(function):
    """The jitted function, and a list that grows whenever it is traced."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return tenloom.jit(traced), traces
