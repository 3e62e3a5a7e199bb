"""`tvm.build_config`: the old way to set options and add passes, as a `PassContext`."""

from collections.abc import Callable
from typing import Any

from tenloom import _core, error
from tenloom.ir.transform import Pass, PassContext
from tenloom.tirx import PrimFunc, Stmt
from tenloom.tirx.transform import Apply

# These options are ignored: none changes a result, and Tenloom decides such things for itself.
_HINTS = frozenset(
    {
        "offset_factor",
        "data_alignment",
        "auto_unroll_max_step",
        "auto_unroll_max_depth",
        "auto_unroll_max_extent",
        "unroll_explicit",
        "partition_const_loop",
        "detect_global_barrier",
        "restricted_func",
        "double_buffer_split_loop",
        "dump_pass_ir",
        "instrument_bound_checkers",
        "disable_select_rewriting",
        "disable_vectorize",
        "disable_assert",
    }
)


def _on_bodies(change: Callable[[Stmt], Stmt]) -> Pass:
    """A pass that applies `change` to each function's body, with its blocks removed. TVM 0.6 had no
    blocks, so its passes expect loops around stores."""

    def transform(function: PrimFunc) -> PrimFunc:
        compact = _core.compact_buffers(function)
        plain = _core.remove_blocks(compact)
        changed = change(plain)
        # If the pass changed nothing, the blocks stay, since the automatic scheduler needs them.
        return function if changed.same_as(plain) else compact.with_body(changed)

    return Apply(transform)


def build_config(add_lower_pass: Any = None, **options: Any) -> PassContext:
    """`add_lower_pass` is a list of (phase, function from a statement to a statement)."""
    for name, value in options.items():
        if name not in _HINTS and value is not None:
            raise error.ValueError(f"build_config: Tenloom has no option {name!r}")
    outer = PassContext.current()._added_passes()
    passes = [(phase, _on_bodies(change)) for phase, change in add_lower_pass or ()]
    return PassContext(config={"tirx.add_lower_pass": [*outer, *passes]})
