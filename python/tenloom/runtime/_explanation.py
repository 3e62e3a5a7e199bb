"""The result of `explain`, which shows as text at a prompt and as a table in a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from tenloom import _core

# The colours are translucent or inherited, so that they suit light and dark themes alike.
_STYLE = """<style>
.tenloom { font: 13px/1.4 system-ui, sans-serif; }
.tenloom table { font: inherit; border-collapse: collapse; table-layout: fixed; width: 100%; }
.tenloom th, .tenloom td { text-align: left; vertical-align: top; padding: 6px 8px;
  border-top: 1px solid #8884; overflow-wrap: anywhere; }
.tenloom ul { margin: 0; padding-left: 1.2em; white-space: pre-wrap; }
.tenloom .stage { display: inline-block; margin: 3px 3px 0 0; padding: 0 6px; border-radius: 8px;
  background: #8883; font: 11px/1.6 monospace; }
.tenloom .bar { height: 7px; min-width: 1px; margin-bottom: 4px; border-radius: 2px; }
.tenloom .arithmetic { background: #2a7de1; }
.tenloom .memory { background: #e8862d; }
.tenloom pre { overflow-x: auto; }
</style>"""

_HEADINGS = (
    '<tr><th style="width: 24%">Kernel, and its stages</th><th>Fusion and tiles</th>'
    '<th style="width: 30%">Against the machine\'s limits</th></tr>'
)

_LEGEND = (
    "<p>The bars are the cycles that a kernel's arithmetic would take at the peak of all cores, "
    "and its traffic at full bandwidth. The longer one bounds its speed. They come from the "
    "machine model, and are not timings. A loop around stages, or one whose length comes from "
    "data, counts for one round. On a CPU, the cycles in the middle column are one core's.</p>"
)


class Explanation(str):
    """The compiler's decisions as a string, whose `repr` is the plain text with no quotes."""

    _page: str | None = None
    __repr__ = str.__str__

    @classmethod
    def of(cls, report: _core.Explanation) -> Explanation:
        explanation = cls(report.text)
        explanation._page = _page(report)
        return explanation

    def _repr_html_(self) -> str | None:
        return self._page


def _page(report: _core.Explanation) -> str:
    kernels = report.kernels
    at_load = [kernel for kernel in kernels if kernel.runs_at_load]
    at_call = [kernel for kernel in kernels if not kernel.runs_at_load]
    parts = [_STYLE, f"<p>{escape(report.machine)}</p>", _table(at_call), _LEGEND]
    if at_load:
        parts.append(_collapsible(f"Once, as the weights load ({len(at_load)})", _table(at_load)))
    for kernel in at_call:
        if kernel.script:
            script = f"<pre>{escape(kernel.script)}</pre>"
            parts.append(_collapsible(f"The scheduled script of {kernel.label}", script))
    return f'<div class="tenloom">{"".join(parts)}</div>'


def _collapsible(summary: str, markup: str) -> str:
    return f"<details><summary>{escape(summary)}</summary>{markup}</details>"


def _table(kernels: Sequence[_core.KernelExplanation]) -> str:
    """A table of kernels. All its bars share one scale, so that the expensive kernels stand out."""
    longest = max((max(k.arithmetic_cycles, k.memory_cycles) for k in kernels), default=0)
    return f"<table>{_HEADINGS}{''.join(_row(kernel, longest or 1) for kernel in kernels)}</table>"


def _row(kernel: _core.KernelExplanation, longest: float) -> str:
    stages = "".join(f'<span class="stage">{escape(name)}</span>' for name in kernel.stages)
    notes = "".join(f"<li>{escape(note)}</li>" for note in kernel.notes)
    title = f"<b>{escape(kernel.label)}</b><br>{stages}"
    return f"<tr><td>{title}</td><td><ul>{notes}</ul></td><td>{_limits(kernel, longest)}</td></tr>"


def _limits(kernel: _core.KernelExplanation, longest: float) -> str:
    bounds = {
        "arithmetic": (f"{_rounded(kernel.operations)} operations", kernel.arithmetic_cycles),
        "memory": (f"{_rounded(kernel.bytes)} bytes", kernel.memory_cycles),
    }
    bottleneck = "arithmetic" if kernel.arithmetic_cycles >= kernel.memory_cycles else "memory"
    bars = [
        f"<div>{amount}, {_rounded(cycles)} cycles</div>"
        f'<div class="bar {limit}" style="width: {cycles / longest:.1%}"></div>'
        for limit, (amount, cycles) in bounds.items()
    ]
    return f"<b>Bound by {bottleneck}</b>{''.join(bars)}"


def _rounded(count: float) -> str:
    for unit, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= unit:
            return f"{count / unit:,.1f}{prefix}"
    return f"{count:.0f}"
