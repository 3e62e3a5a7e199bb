"""What makes a random program hard: ranges that vary, and values that spoil what reads them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenloom import te


@dataclass
class Both:
    """An expression or a tensor, with its values."""

    formal: Any
    values: Any
    # Where the values may depend on a huge number, and so on the order of a sum.
    is_vague: Any = False


def _clamped(x, limit):
    return Both(te.max(te.min(x.formal, limit.formal), 0), np.clip(x.values, 0, limit.values))


def random_range(rng, limit, axes, table):
    """(begin, end), with nothing between them outside 0 to `limit`. It may be empty or reversed.

    `axes` are pairs of an index and its extent, and `table(shape, values)` makes a tensor of ints.
    """
    zero, unit = Both(0, 0), Both(1, 1)
    data = np.random.default_rng(rng.getrandbits(32))
    i, n = rng.choice(axes) if axes else (zero, unit)

    def looked_up(least, most):
        used = rng.sample(axes, min(len(axes), rng.choice([0, 1, 1, 1, 2]))) or [(zero, unit)]
        shape = [extent for _, extent in used]
        values = data.integers(least, most, [x.values for x in shape], "int32", endpoint=True)
        at = [index for index, _ in used]
        bound = Both(
            table(shape, values)[tuple(x.formal for x in at)], values[tuple(x.values for x in at)]
        )
        # Subscripts are then proved right, and otherwise checked as the kernel runs.
        return _clamped(bound, limit) if rng.random() < 0.3 else bound

    kind = rng.choice(["rows", "rows", "length", "length", "ends", "ends", "prefix", "suffix"])
    if kind == "rows":
        values = np.sort(data.integers(0, limit.values, n.values + 1, "int32", endpoint=True))
        starts = table([Both(n.formal + 1, n.values + 1)], values)
        return [Both(starts[i.formal + d], values[i.values + d]) for d in (0, 1)]
    if kind == "length":
        return zero, looked_up(-2, limit.values)
    if kind == "ends":
        return looked_up(0, limit.values), looked_up(0, limit.values)
    if kind == "prefix" and n.values <= limit.values:
        return zero, Both(i.formal + 1, i.values + 1)
    if kind == "prefix":
        return zero, Both(
            te.min(i.formal + 1, limit.formal), np.minimum(i.values + 1, limit.values)
        )
    return i, limit


def with_specials(data, values, specials):
    """A few elements become each of `specials`: so few that most sums have none."""
    values = np.array(values)
    for special in specials:
        if values.size and data.random() < 0.4:
            values.flat[data.choice([0, values.size - 1, *data.integers(0, values.size, 4)])] = (
                special
            )
    return values
