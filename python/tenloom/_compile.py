"""`compile`, and TVM's older entry points `lower` and `build`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tenloom import _core, error, te
from tenloom.ir import IRModule
from tenloom.ir.transform import PassContext
from tenloom.runtime import Executable
from tenloom.target import Target, TargetLike
from tenloom.tirx import Buffer, PrimFunc, Var
from tenloom.tirx._module import GraphFunction

Constants = str | int | Collection[str | int]


def target_or_default(target: TargetLike | None) -> Target:
    return Target(target) if target is not None else Target.current() or Target("llvm")


def as_keys(constants: Constants) -> tuple[str | int, ...]:
    keys = (
        tuple(constants) if isinstance(constants, list | tuple | set | frozenset) else (constants,)
    )
    if not all(type(key) in (str, int) for key in keys):
        raise error.TypeError(f"expected names or positions as `constants`, got {constants!r}")
    return keys


def positions_in(user: str, keys: Sequence[str | int], names: Sequence[str]) -> set[int]:
    """The positions of the parameters that `keys` select. `user` names the caller in errors."""
    for key in keys:
        is_parameter = names.count(key) == 1 if isinstance(key, str) else 0 <= key < len(names)
        if not is_parameter:
            raise error.ValueError(
                f"{user}: the constant {key!r} must be one of the parameters ({', '.join(names)})"
            )
    return {names.index(key) if isinstance(key, str) else key for key in keys}


def with_constants(func: PrimFunc, positions: Collection[int]) -> PrimFunc:
    params = func._field("params")
    if scalars := [params[d].name for d in positions if not isinstance(params[d], Buffer)]:
        raise error.ValueError(f"the scalar {scalars[0]!r} cannot be a constant: use specialize")
    roles = [
        "constant" if d in positions else "input"
        for d, p in enumerate(params)
        if isinstance(p, Buffer)
    ]
    return func.with_attr("tenloom.roles", roles) if positions else func


def compile(
    mod: PrimFunc | GraphFunction | IRModule,
    target: TargetLike | None = None,
    *,
    schedule: bool = True,
    constants: Constants = (),
    relax_pipeline: Any = "default",
    tir_pipeline: Any = "default",
) -> Executable:
    """Compiles a function to native code.

    The result is called with the function's parameters in order, outputs included. It takes
    PyTorch, NumPy and Tenloom tensors, and anything else with `__dlpack__`, without a copy.

    Args:
        mod: What `te.create_prim_func` gives, or an IRModule of several. One with functions of
            Relax gives what `relax.build` does.
        target: By default that of the enclosing `with Target(...)`, or else this CPU.
        schedule: False compiles the loops as they are written.
        constants: Parameters that seldom change, by name or position. In a module they are those of
            `main`. Calls still pass them. They are packed as a model's weights are, and again after
            any change.
        relax_pipeline: As for `relax.build`. Kernels have one pipeline.
        tir_pipeline: As for `relax.build`.
    """
    mod = getattr(mod, "ir_module", mod) if callable(mod) else mod
    mod = IRModule.from_expr(mod) if isinstance(mod, GraphFunction) else mod
    if isinstance(mod, IRModule) and (graph := mod._graph_function()):
        if constants or not schedule:
            raise error.ValueError("compile: `constants` and `schedule` are not for Relax")
        pipelines = {"relax_pipeline": relax_pipeline, "tir_pipeline": tir_pipeline}
        return graph._compile_module(mod, target, **pipelines)  # type: ignore[no-any-return]
    if not isinstance(mod, PrimFunc | IRModule):
        raise error.ValueError(
            f"compile: expected a PrimFunc, such as te.create_prim_func gives, or an IRModule, "
            f"got {type(mod).__name__}"
        )
    for pipeline in (relax_pipeline, tir_pipeline):
        if pipeline not in ("default", None):
            raise error.ValueError(f"compile: expected the pipeline 'default', got {pipeline!r}")
    chosen = target_or_default(target)
    functions = [f for _, f in mod.functions_items()] if isinstance(mod, IRModule) else [mod]
    if keys := as_keys(constants):
        entries = [
            d for d, f in enumerate(functions) if len(functions) == 1 or f.__name__ == "main"
        ]
        if not entries:
            raise error.ValueError(
                "compile: `constants` is for a module's only function, or its 'main'"
            )
        main = entries[0]
        names = [param.name for param in functions[main].params]
        functions[main] = with_constants(functions[main], positions_in("compile", keys, names))
    return _core.compile(functions, chosen._resolved(), bool(schedule), b"")


def lower(
    inp: te.Schedule | PrimFunc | IRModule,
    args: Sequence[Any] | None = None,
    name: str = "main",
    binds: Mapping[te.Tensor, Buffer] | None = None,
    simple_mode: bool = False,
) -> IRModule:
    """The module of the function that a stage schedule makes, which prints as script.

    Args:
        inp: The schedule, or a function. It gets the passes of the enclosing `PassContext`. A
            module is passed through.
        args: The parameters: tensors, scalar variables, and buffers that `binds` gives to tensors.
        name: The name of the function.
        binds: Kernels take any layout, so of these buffers only the shapes matter.
        simple_mode: Accepted from TVM programs.
    """
    if isinstance(inp, IRModule):
        return inp
    passes = PassContext.current()._lowering()
    if isinstance(inp, PrimFunc):
        return passes(IRModule.from_expr(inp) if name == "main" else IRModule({name: inp}))
    if not isinstance(inp, te.Schedule) or args is None:
        raise error.ValueError(
            "lower: expected a schedule and its arguments, a PrimFunc or an IRModule, "
            f"got {type(inp).__name__}"
        )
    tensors = {buffer: tensor for tensor, buffer in (binds or {}).items()}
    params = [tensors.get(arg, arg) if isinstance(arg, Buffer) else arg for arg in args]
    for param in params:
        if not isinstance(param, te.Tensor | Var):
            raise error.TypeError(
                f"lower: expected tensors and variables as the arguments, got {param!r}"
            )
    return passes(IRModule({name: inp._stages.lower(params, name)}))


def build(
    inputs: Any,
    args: Sequence[Any] | None = None,
    target: TargetLike | None = None,
    target_host: TargetLike | None = None,
    runtime: Any = None,
    name: str = "default_function",
    binds: Mapping[te.Tensor, Buffer] | None = None,
) -> Executable:
    """Compiles what `lower` takes or gives, a list of modules, or a dict of one by its target."""
    if isinstance(inputs, Mapping) and len(inputs) == 1:
        ((target, inputs),) = inputs.items()
    if isinstance(args, str | Target | Mapping):
        args, target = None, args
    module = IRModule()
    for part in inputs if isinstance(inputs, list | tuple) else [inputs]:
        keeps_own_name = isinstance(part, PrimFunc) and name == "default_function"
        lowered = lower(part, args, "main" if keeps_own_name else name, binds)
        for key, function in lowered.functions_items():
            if key in module:
                raise error.ValueError(f"build: two functions are named {key.name_hint!r}")
            module[key] = function
    chosen = target_or_default(target)
    is_gpu = "gpu" in chosen.keys
    return compile(module, chosen.with_host(target_host) if is_gpu and target_host else chosen)
