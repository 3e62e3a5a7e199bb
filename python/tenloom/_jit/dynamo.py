"""Puts a call of a jitted function in the graph of `torch.compile`, with the guards it needs.

A graph holds only tensors and plain values. Any other object is passed by a name, under which this
module keeps it.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch._dynamo import guards, source, symbolic_convert

from tenloom import _core, error
from tenloom._jit import for_torch, trees
from tenloom._jit.reads import Read
from tenloom._jit.serials import by_serial
from tenloom._overlaps import overlaps, space_of

if TYPE_CHECKING:
    from tenloom._jit.function import JitFunction

for_torch.registered_operator()

_IN_GRAPHS = (torch.Tensor, int, float, str, torch.dtype, type(None))
_named: dict[str, Any] = {}
# What the latest call on this thread left: the structure of its result, its reads of Python's
# state, and the storages of its arguments that must not overlap.
_latest = threading.local()
_kinds: dict[str, type] = {}


def _name_of_kind(kind: type) -> str:
    _kinds[str(id(kind))] = kind
    return str(id(kind))


def _with_kinds(structure: Any, change: Callable[[Any], Any]) -> Any:
    if structure is None:
        return None
    kind, keys, parts = structure
    return change(kind), keys, tuple([_with_kinds(part, change) for part in parts])


for _kind in (dict, list, tuple, type(None)):
    _name_of_kind(_kind)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of(identity: int, value: Any) -> str:
    name = str(identity)
    try:
        _named[name] = weakref.ref(value, lambda _: _named.pop(name, None))
    except TypeError:
        _named[name] = lambda: value
    return name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of_structure(structure: Any) -> str:
    _named[repr(structure)] = lambda: structure
    return repr(structure)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _latest_result() -> Any:
    return _with_kinds(_latest.result, _name_of_kind)


def _is_being_changed(read: Read) -> bool:
    """Whether the code that is being compiled assigns to what was read. PyTorch defers such
    assignments until its graph has run, so the trace would see a stale value."""
    translator = symbolic_convert.InstructionTranslator.current_tx()
    effects = translator.output.side_effects
    function, (holder, *keys) = read[0], read[1] or [None]
    if type(holder) is dict and keys:
        module = sys.modules.get(str(holder.get("__name__")))
        if holder is translator.f_globals and keys[0] in translator.symbolic_globals:
            holder, function = translator.symbolic_globals[keys[0]], getattr
        elif module is not None and vars(module) is holder:
            holder, function = module, getattr
    if holder not in effects:
        return False
    if function is getattr:
        return bool(effects.has_pending_mutation_of_attr(effects[holder], keys[0]))
    return bool(effects.is_modified(effects[holder]))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _guard_latest_reads() -> bool:
    """Has PyTorch compile again when a value that the latest call read changes. Gives False if the
    code that is being compiled changes one itself."""
    reads = _latest.reads
    if any(map(_is_being_changed, reads)):
        return False

    def install(builder: Any, guard: Any) -> None:
        description = ["the Python values that a function of tenloom.jit read are the same"]
        builder.guard_manager.root.add_lambda_guard(
            lambda _: _core.reads_hold(reads), description, guard.user_stack
        )

    if reads:
        guards.install_guard(source.GlobalStateSource().make_guard(install))
    return True


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _guard_latest_overlaps() -> None:
    """Has PyTorch compile again if the written inputs overlap others than they do now, since
    overlaps are checked only while it traces."""
    used, changed = _latest.storages
    tracked = symbolic_convert.InstructionTranslator.current_tx().output.tracked_fakes
    inputs = [x for x in tracked if isinstance(x.fake, torch.Tensor) and space_of(x.fake) in used]
    written = [d for d, x in enumerate(inputs) if space_of(x.fake) in changed]
    if not written or len(inputs) < 2:
        return
    # A source's name is Python's text for it, in terms of the frame's locals and globals.
    code = compile(f"[{', '.join(x.source.name for x in inputs)}]", "<inputs>", "eval")

    def install(builder: Any, guard: Any) -> None:
        names = {**guards._get_closure_vars(), "G": builder.scope["G"]}

        def found(frame: Any) -> list[tuple[int, int]]:
            return list(overlaps(eval(code, names, {"L": frame}), written))

        traced = found(builder.scope["L"])
        description = ["the inputs that a function of tenloom.jit changes overlap the same others"]
        builder.guard_manager.root.add_epilogue_lambda_guard(
            lambda frame: found(frame) == traced, description, guard.user_stack
        )

    guards.install_guard(source.GlobalStateSource().make_guard(install))


@torch.compiler.disable(reason="a function of tenloom.jit reads what the compiled code assigns")  # type: ignore[untyped-decorator]
def _call_outside_graph(serial: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return by_serial[serial](*args, **kwargs)


def _traced_call(function: JitFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for _ in range(2):  # The first run may fill a cache that the function reads.
        result, _latest.reads = function._run(args, kwargs)
        if _core.reads_hold(_latest.reads):
            tensors, written = function._kept_apart(args, kwargs)
            _latest.storages = set(map(space_of, tensors)), {space_of(tensors[d]) for d in written}
            return result
    raise error.ValueError(
        f"{function} changes Python values that it reads, or draws random numbers, and so cannot "
        "be part of a graph: pass those as arguments"
    )


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _flat_call(serial: str, structure: str, names: list[str], leaves: list[Any]) -> Any:
    given = (_named[name]() if name else leaf for name, leaf in zip(names, leaves, strict=True))
    args, kwargs = trees.unflatten(_named[structure](), given)
    function = by_serial[serial]
    # Some backends run the graph as it is, and so this function at each call.
    is_traced = torch._guards.TracingContext.try_get() is not None
    result = _traced_call(function, args, kwargs) if is_traced else function(*args, **kwargs)
    outputs: list[Any] = []
    _latest.result = trees.NOTHING if result is None else trees.flatten(result, outputs)
    return tuple(outputs)


def call_in_graph(serial: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves: list[Any] = []
    structure = _name_of_structure(trees.flatten((args, kwargs), leaves))
    # `id` makes PyTorch guard on the object's identity, and so compile again for another one.
    names = ["" if isinstance(x, _IN_GRAPHS) else _name_of(id(x), x) for x in leaves]
    plain = [None if name else leaf for name, leaf in zip(names, leaves, strict=True)]
    outputs = _flat_call(serial, structure, names, plain)
    if not _guard_latest_reads():
        return _call_outside_graph(serial, args, kwargs)
    _guard_latest_overlaps()
    return trees.unflatten(_with_kinds(_latest_result(), lambda name: _kinds[name]), iter(outputs))
