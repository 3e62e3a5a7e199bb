"""Inlines the body of a PrimFunc into a `te` graph.

Its stages can then fuse with their neighbours, and the constants that it reads can be packed.

    f(A, B): for i: B[i] = exp(A[i])
    y = call_tir(f, [x])               ->   for i: y[i] = exp(x[i])
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from tenloom import _core, error, te, tirx
from tenloom.relax._sizes import Sizes, are_all_equal, as_size, plain, variables_in
from tenloom.relax.type import PrimType, TensorType, Type
from tenloom.tirx.stmt import Combine, Return
from tenloom.tirx.stmt_functor import ir_transform, post_order_visit

_MARK = "relax.inlined"  # The name of the block that wraps an inlined body until it is unwrapped.


@functools.lru_cache(1024)
def _written_params(function: tirx.PrimFunc) -> list[int] | None:
    """The positions of the parameters that the function writes.

    Gives None if the function must be compiled by itself: if it has been scheduled, has
    requirements, calls another function, or returns a value.
    """
    written: list[Any] = []
    obstacles: list[Any] = [*function._field("requirements")]
    obstacles += [key for key in function.attrs if key.startswith(("tenloom.", "pragma_"))]

    def visit(node: Any) -> None:
        if isinstance(node, tirx.BufferStore | Combine):
            written.extend(node.buffers if isinstance(node, Combine) else [node.buffer])
        is_scheduled = isinstance(node, tirx.For) and (node.kind != 0 or node.annotations)
        is_call = isinstance(node, tirx.Call) and node.op == "call_function"
        if is_scheduled or is_call or isinstance(node, Return):
            obstacles.append(node)

    post_order_visit(function.body, visit)
    positions = [d for d, param in enumerate(function.params) if any(map(param.same_as, written))]
    return None if obstacles else positions


def _bind_arguments(function: tirx.PrimFunc, args: Sequence[Any]) -> Sizes | None:
    """The values that `args` give to the function's scalar parameters and symbolic sizes.

    Each argument is a scalar, or the (extents, dtype) of a tensor. Gives None unless the arguments
    provably match the parameters.
    """
    if len(args) != len(function.params):
        return None
    sizes = Sizes()
    buffers: list[Any] = []
    for param, arg in zip(function.params, args, strict=True):
        if isinstance(param, tirx.Buffer) != isinstance(arg, tuple):
            return None
        if isinstance(param, tirx.Buffer):
            buffers.append((list(map(as_size, param.shape)), param.dtype, *arg))
        elif arg.dtype._is_float > param.dtype._is_float:
            return None
        else:
            sizes[param] = arg
    for param_extents, _, arg_extents, _ in buffers:
        for pattern, extent in zip(param_extents, arg_extents, strict=False):
            sizes.bind(pattern, extent)
    for param_extents, param_dtype, arg_extents, arg_dtype in buffers:
        if param_dtype != arg_dtype or not all(var in sizes for var in variables_in(param_extents)):
            return None
        expected = list(map(sizes.substituted, param_extents))
        if not are_all_equal(expected, list(map(as_size, arg_extents))):
            return None
    return sizes


def can_inline(function: Any, inputs: Sequence[Type], outputs: int, types: Sequence[Type]) -> bool:
    """Whether `function` is a PrimFunc that writes only its outputs, and provably takes `types`.

    `types` covers all the arguments: `inputs`, then `outputs` output tensors, then any scalars.
    """
    written = _written_params(function) if isinstance(function, tirx.PrimFunc) else None
    if written is None or not all(0 <= d - len(inputs) < outputs for d in written):
        return False
    args: list[Any] = []
    for ty in types:
        if isinstance(ty, TensorType) and ty.extents is not None and ty.dtype is not None:
            args.append((ty.extents, ty.dtype))
        elif isinstance(ty, PrimType) and ty.value is not None:
            args.append(ty.value)
        else:
            return False
    return _bind_arguments(function, args) is not None


def inlined(
    function: tirx.PrimFunc,
    inputs: Sequence[Any],
    outputs: Sequence[tuple[Sequence[Any], Any]],
    scalars: Sequence[Any],
) -> list[te.Tensor]:
    """The outputs of a call of `function`, as one extern stage of `te`.

    Each input is a tensor or a scalar, and each output is given as (extents, dtype). The PrimFunc
    that `te` makes of the results must go through `unwrap_inlined`.
    """
    # A copy shares no buffer and no variable with another call of the same function.
    copy: Any = _core.load_json(_core.save_json(function))
    described = [(x.shape, x.dtype) if isinstance(x, te.Tensor) else x for x in inputs]
    sizes = _bind_arguments(copy, [*described, *outputs, *scalars])
    if sizes is None:
        raise error.ValueError(f"the arguments of {function.__name__!r} do not fit its parameters")

    def body(ins: list[tirx.Buffer], outs: list[tirx.Buffer]) -> Any:
        buffers = [param for param in copy.params if isinstance(param, tirx.Buffer)]
        pairs = [*sizes.pairs(sizes), *zip(buffers, [*ins, *outs], strict=True)]
        steps = _core.substitute(copy.body, pairs)
        return _core.make("Block", name=_MARK, predicate=tirx.const(True), body=steps)

    results = te.extern(
        [list(map(plain, extents)) for extents, _ in outputs],
        [x for x in inputs if isinstance(x, te.Tensor)],
        body,
        function.__name__,
        [dtype for _, dtype in outputs],
    )
    return results if isinstance(results, list) else [results]


def unwrap_inlined(function: tirx.PrimFunc) -> tirx.PrimFunc:
    """Removes the blocks around inlined bodies, and gives every other block a unique name.

    `te` wraps an extern stage in a block, which the graph would treat as one opaque step.

        block f: block relax.inlined: {A; B}   ->   A; B
    """
    taken = {"root"}

    def unwrap_or_rename(block: tirx.SBlock) -> Any:
        if isinstance(block.body, tirx.SBlock) and block.body.name_hint == _MARK:
            return block.body.body
        if block.name_hint == _MARK:
            return block
        name, suffixes = block.name_hint, itertools.count(1)
        while name in taken:
            name = f"{block.name_hint}_{next(suffixes)}"
        taken.add(name)
        return block if name == block.name_hint else _core.with_fields(block, name=name)

    def stop_at_stages(node: Any) -> Any:
        """Prunes the traversal: no block is nested in an expression or in a one-store block."""
        if isinstance(node, tirx.SBlock) and isinstance(node.body, tirx.BufferStore | Combine):
            return unwrap_or_rename(node)
        return None if isinstance(node, tirx.Stmt) else node

    def after(node: Any) -> Any:
        return unwrap_or_rename(node) if isinstance(node, tirx.SBlock) else None

    body = ir_transform(function.body, stop_at_stages, after)
    return _core.with_fields(function, body=body)  # type: ignore[no-any-return]
