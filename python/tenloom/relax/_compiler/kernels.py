"""Puts the steps of a PrimFunc into a graph, so that they fuse with their neighbours, and so that a
constant that it reads is packed."""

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

_MARK = "relax.inlined"


@functools.lru_cache(1024)
def _written_params(function: tirx.PrimFunc) -> list[int] | None:
    """None if it must be compiled by itself, as one that somebody has scheduled must."""
    written: list[Any] = []
    obstacles: list[Any] = [*function._field("requirements")]
    obstacles += [key for key in function.attrs if key.startswith(("tenloom.", "pragma_"))]

    def visit(node: Any) -> None:
        if isinstance(node, tirx.BufferStore | Combine):
            written.extend(node.buffers if isinstance(node, Combine) else [node.buffer])
        is_directed = isinstance(node, tirx.For) and (node.kind != 0 or node.annotations)
        is_call = isinstance(node, tirx.Call) and node.op == "call_function"
        if is_directed or is_call or isinstance(node, Return):
            obstacles.append(node)

    post_order_visit(function.body, visit)
    places = [d for d, param in enumerate(function.params) if any(map(param.same_as, written))]
    return None if obstacles else places


def _bound(function: tirx.PrimFunc, args: Sequence[Any]) -> Sizes | None:
    """The values of its scalars and sizes, unless the arguments may not fit. Each is a scalar, or
    else the extents and the dtype of a tensor."""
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
    for own, _, extents, _ in buffers:
        for pair in zip(own, extents, strict=False):
            sizes.bind(*pair)
    for own, wanted, extents, dtype in buffers:
        if wanted != dtype or not all(var in sizes for var in variables_in(own)):
            return None
        if not are_all_equal(list(map(sizes.substituted, own)), list(map(as_size, extents))):
            return None
    return sizes


def can_inline(function: Any, inputs: Sequence[Type], outputs: int, types: Sequence[Type]) -> bool:
    """`types` has all the arguments: `inputs`, so many outputs, and then more scalars."""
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
    return _bound(function, args) is not None


def inlined(
    function: tirx.PrimFunc,
    inputs: Sequence[Any],
    outputs: Sequence[tuple[Sequence[Any], Any]],
    scalars: Sequence[Any],
) -> list[te.Tensor]:
    """Each input is a tensor or a scalar. Each output is its extents and its dtype. The function
    that `te` makes of the results needs `opened`."""
    # A copy shares no buffer and no variable with another call of the same function.
    copy: Any = _core.load_json(_core.save_json(function))
    described = [(x.shape, x.dtype) if isinstance(x, te.Tensor) else x for x in inputs]
    sizes = _bound(copy, [*described, *outputs, *scalars])
    if sizes is None:
        raise error.ValueError(f"the arguments of {function.__name__!r} do not fit its parameters")

    def body(ins: list[tirx.Buffer], outs: list[tirx.Buffer]) -> Any:
        own = [param for param in copy.params if isinstance(param, tirx.Buffer)]
        pairs = [*sizes.pairs(sizes), *zip(own, [*ins, *outs], strict=True)]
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


def opened(function: tirx.PrimFunc) -> tirx.PrimFunc:
    """`te` puts an extern stage in a block, which would make it one opaque step."""
    taken = {"root"}

    def open_or_rename(block: tirx.SBlock) -> Any:
        if isinstance(block.body, tirx.SBlock) and block.body.name_hint == _MARK:
            return block.body.body
        if block.name_hint == _MARK:
            return block
        names = (f"{block.name_hint}{f'_{n}' * bool(n)}" for n in itertools.count())
        taken.add(name := next(name for name in names if name not in taken))
        return block if name == block.name_hint else _core.with_fields(block, name=name)

    def stop_at_stages(node: Any) -> Any:
        """Nothing inside an expression, or inside a plain stage, has to change."""
        if isinstance(node, tirx.SBlock) and isinstance(node.body, tirx.BufferStore | Combine):
            return open_or_rename(node)
        return None if isinstance(node, tirx.Stmt) else node

    def after(node: Any) -> Any:
        return open_or_rename(node) if isinstance(node, tirx.SBlock) else None

    body = ir_transform(function.body, stop_at_stages, after)
    return _core.with_fields(function, body=body)  # type: ignore[no-any-return]
