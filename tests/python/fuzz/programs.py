"""Random programs in NumPy's notation with state, branches and loops, against NumPy itself.

Their arrays hold small integers, so that both sides are exact and take the same branches. The
arguments are the state: each program changes them in place, and is called on them several times.
"""

import contextlib
import copy
import random
import runpy
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from helpers.notation import assert_alike

import tenloom
from tenloom._jit import libraries

ROWS, COLUMNS = 5, 7
MATRICES, VECTORS, SCALARS = ["a", "b", "t"], ["v", "u"], ["s", "r"]


class Writer:
    def __init__(self, rng, depth):
        self.rng, self.depth, self.counters, self.loops = rng, depth, [], 0

    def either(self, *forms):
        """One of the forms, with a fresh random part for each of its fields."""
        return self.rng.choice(forms).format_map(self)

    def __getitem__(self, field):
        return getattr(self, field)()

    def number(self):
        return self.rng.choice([1, 2, 3, 5, *self.counters])

    def row(self):
        return self.either("0", "-1", "{number} % 5", "{S} % 5")

    def M(self):
        return self.rng.choice(MATRICES)

    def V(self):
        return self.rng.choice(VECTORS)

    def S(self):
        return self.rng.choice(SCALARS)

    def scalar(self):
        return self.either(
            "{S}", "{V}[{row}]", "{M}.sum()", "{V}.max()", "{M}[{row}, 2]", "{S} + 1"
        )

    def vector(self):
        forms = ["{V}[::-1]", "{M}[{row}]", "{M}.sum(0)", "{V} + {scalar}", "np.roll({V}, 2)"]
        return self.either("{V}", *forms, "np.cumsum({V})", "{V} @ w", "{V}[{V} % 7]")

    def matrix(self):
        forms = ["{M} + {vector}", "{M}[::-1] - {M}", "{M} @ w", "{M} * {number}", "{M} * {scalar}"]
        return self.either(*forms, "np.where({M} > 4, {M}, {vector})", "{M} - {M}.max(1)[:, None]")

    def test(self):
        forms = ["{scalar} % 2 == 0", "{S} > {scalar}", "({V} > 8).any()", "{number} < n"]
        simple = self.either(*forms)
        return self.rng.choice(
            [simple] * 4 + [f"not {simple}", f"{simple} or {self.either(*forms)}"]
        )

    def assignment(self):
        return self.either(
            "t = ({matrix}) % 11",
            "u = ({vector}) % 11",
            "{S} = ({scalar}) % 11",
            "{M}[...] = ({matrix}) % 11",
            "{M}[{row}] = ({vector}) % 11",
            "{M}[1:] += {M}[:-1] % 3",
            "{M}[1:4, ::2] = {scalar} % 11",
            "{M}[{M} % 3 == 1] = {number}",
            "{V}[{row}] += {scalar} % 3",
            "{V}[:-1] = {V}[1:]",
            "np.add.at({V}, {V} % 7, 1)",
            "s, r = r, s",
        )

    def block(self, depth):
        count = self.rng.randint(1, 3)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth)]

    def branch(self, depth):
        lines = [f"if {self.test()}:", *self.block(depth - 1)]
        if self.rng.random() < 0.3:
            jumps = ["break", "continue"] * 2 if self.counters else []
            lines.append("    " + self.rng.choice([*jumps, "return t + 1, u, s"]))
        return lines + (["else:", *self.block(depth - 1)] if self.rng.random() < 0.4 else [])

    def loop(self, depth):
        self.loops += 1
        counter = f"i{self.loops}"
        limit = self.either("n", "2", "12", "{S} % 4")
        if self.rng.random() < 0.3:
            test = f"while {counter} < {limit} and ({self.test()}):"
            head = [f"{counter} = 0", test, f"    {counter} += 1"]
        else:
            head = [f"for {counter} in range({limit}):"]
        self.counters.append(counter)
        body = self.block(depth - 1)
        self.counters.pop()
        return head + body

    def statement(self, depth):
        kind = self.rng.random() if depth else 1
        if kind < 0.25:
            return self.branch(depth)
        return self.loop(depth) if kind < 0.5 else [self.assignment()]

    def source(self):
        start = ["    t, u, s, r = a + b, v * 2, v[0], b[1, 1]"]
        body = [*start, *self.block(self.depth), *self.block(self.depth - 1), "    return t, u, s"]
        return "\n".join(["import numpy as np", "def program(a, b, v, w, n):", *body, ""])


def check_program(seed, tally, folder=None):
    """A program that fails or crashes stays in `folder`."""
    rng, values = random.Random(seed), np.random.default_rng(seed)
    # A trace for gradients selects between the sides of a branch, and unrolls counted loops.
    is_differentiated = seed % 4 == 3
    source = Writer(rng, 2 if is_differentiated else 3).source()
    tracing = mock.patch.object(
        libraries._Undifferentiated, "may_differentiate", return_value=is_differentiated
    )
    with contextlib.nullcontext(folder) if folder else tempfile.TemporaryDirectory() as place:
        # Python caches a file's lines by its name, so each program has a name of its own.
        path = Path(place, f"program_{seed}.py")
        path.write_text(source)
        program = runpy.run_path(str(path))["program"]
        # With a constant, the function is cut into kernels that a plan joins.
        has_plan = rng.random() < 0.3
        jitted = tenloom.jit(program, constants=["w"] if has_plan else [])
        shapes = [(ROWS, COLUMNS), (ROWS, COLUMNS), (COLUMNS,), (COLUMNS, COLUMNS)]
        ours = [values.integers(0, 11, shape) for shape in shapes]
        theirs = copy.deepcopy(ours)
        try:
            for n in (3, 0) if is_differentiated else (11, 0, 13):
                with tracing:
                    assert_alike(jitted(*ours, n), program(*theirs, n))
                assert_alike(ours, theirs)
        except NotImplementedError:
            tally["programs", "plan" if has_plan else "kernel", False] += 1
        except Exception as failure:
            raise AssertionError(f"Seed {seed}:\n{source}") from failure
        else:
            tally["programs", "plan" if has_plan else "kernel", True] += 1
        path.unlink()
