"""A case as files that need no generator: a program in Python, and NumPy's arrays for it.

Those in `findings/` once failed. To keep another, move its two files there, and name them for it.
"""

import contextlib
import runpy
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from helpers.emulation import AARCH64, emulator
from helpers.support import FILLER, GUARD, TARGETS, assert_close, run

import tenloom

KEPT = Path(__file__).parent / "findings"

_IMPORTS = {
    "intrinsics.": "from fuzz import intrinsics",
    "named(": "from fuzz.stage_steps import named",
    "tenloom.": "import tenloom",
    "s_tir.": "from tenloom import s_tir",
    "te.": "from tenloom import te",
    "tirx.": "from tenloom import tirx",
    "T.": "from tenloom.script import tirx as T",
}


def _run_in_place(kernel, inputs):
    memory = np.full((len(inputs), 2 * GUARD + inputs[0].nbytes), FILLER, np.uint8)
    arrays = [
        row[GUARD:-GUARD].view(x.dtype).reshape(x.shape)
        for row, x in zip(memory, inputs, strict=True)
    ]
    for array, x in zip(arrays, inputs, strict=True):
        array[...] = x
    kernel(*arrays)
    assert (memory[:, :GUARD] == FILLER).all()
    assert (memory[:, -GUARD:] == FILLER).all()
    return arrays


@dataclass
class Reference:
    """The arguments of a call, and what NumPy makes of them. A masked result may be anything."""

    inputs: list
    expected: list
    in_place: bool = False
    epsilons: int = 0

    def check(self, kernel):
        if self.in_place:
            results = _run_in_place(kernel, self.inputs)
        else:
            results = run(kernel, self.inputs, *map(np.ma.getdata, self.expected))
        for result, wanted in zip(
            results if isinstance(results, list) else [results], self.expected, strict=True
        ):
            known = ~np.ma.getmaskarray(wanted)
            assert result.dtype == wanted.dtype
            assert_close(result[known], np.ma.getdata(wanted)[known], self.epsilons)

    def save(self, path):
        # The keys have the dtypes, since NumPy's files cannot name bfloat16.
        arrays = {"in_place": self.in_place, "epsilons": self.epsilons}
        for i, x in enumerate(self.inputs):
            arrays[f"size {i}" if isinstance(x, int) else f"input {i} {x.dtype.name}"] = x
        for i, y in enumerate(self.expected):
            arrays[f"expected {i} {y.dtype.name}"] = np.ma.getdata(y)
            arrays[f"mask {i}"] = np.ma.getmaskarray(y)
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path):
        with np.load(path) as arrays:
            loaded = cls([], [], bool(arrays["in_place"]), int(arrays["epsilons"]))
            for key, array in arrays.items():
                match key.split():
                    case ["size", _]:
                        loaded.inputs.append(int(array))
                    case ["input", _, dtype]:
                        loaded.inputs.append(array.view(dtype))
                    case ["expected", i, dtype]:
                        loaded.expected.append(
                            np.ma.array(array.view(dtype), mask=arrays[f"mask {i}"])
                        )
        return loaded


@dataclass
class Case:
    """`source` gives statements that build the function and return it."""

    title: str
    source: Callable[[], str] = field(repr=False)
    reference: Reference
    target: str = "llvm"
    schedule: bool = True

    def check(self, function):
        kernel = tenloom.compile(function, self.target, schedule=self.schedule)
        self.reference.check(emulator().load(kernel) if self.target == AARCH64 else kernel)

    def program(self):
        source = self.source()
        imports = "\n".join(line for name, line in _IMPORTS.items() if name in source)
        return (
            f'"""{self.title}"""\n\n# ruff: noqa: F841, RUF059, SIM300\n{imports}\n\n'
            f"TARGET = {self.target!r}\nSCHEDULE = {self.schedule}\n\n\n"
            f"def function():\n{textwrap.indent(source, '    ')}\n"
        )

    def save(self, stem):
        Path(f"{stem}.py").write_text(self.program())
        self.reference.save(f"{stem}.npz")

    @contextlib.contextmanager
    def reported(self, stem=None):
        """A failure shows the program, or saves it under `stem`."""
        try:
            yield
        except Exception as failure:
            if stem:
                self.save(stem)
            raise AssertionError(f"saved as {stem}.py" if stem else self.program()) from failure


def check_saved(path):
    """Checks a saved case on its own target if that is emulated, and otherwise on all that run
    here."""
    names = runpy.run_path(str(path))
    reference, function = Reference.load(path.with_suffix(".npz")), names["function"]()
    for target in [AARCH64] if names["TARGET"] == AARCH64 else TARGETS:
        Case(path.stem, path.read_text, reference, target, names["SCHEDULE"]).check(function)
