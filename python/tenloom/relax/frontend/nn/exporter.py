"""Traces the methods of a model into functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, runtime
from tenloom.ir import IRModule
from tenloom.relax import _walk
from tenloom.relax._sizes import named
from tenloom.relax._torch_values import to_torch
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import Tuple, Var
from tenloom.relax.frontend.nn import spec
from tenloom.relax.frontend.nn._effects import Effect, IOEffect, io_effect
from tenloom.relax.frontend.nn._tensor import Parameter, Tensor, unwrapped
from tenloom.relax.type import AnyType, ShapeType, TensorType, TupleType, Type
from tenloom.relax.vm import VirtualMachine

Effects = Sequence[tuple[str, Effect]]
Parameters = Sequence[tuple[str, Parameter]]


def _type_of(name: str, described: Any) -> Type:
    if isinstance(described, spec.Tuple):
        return TupleType(_type_of(f"{name}_{d}", x) for d, x in enumerate(described.elements))
    if isinstance(described, spec.Tensor):
        return TensorType(described.shape, described.dtype)
    return ShapeType([named(name)]) if isinstance(described, spec.Int) else AnyType()


def _argument(builder: BlockBuilder, var: Var, described: Any) -> Any:
    """The value that the traced method gets for the parameter `var`, whose spec is `described`."""
    if isinstance(described, spec.Tuple):
        items = [builder.emit(item, f"{var.name}_{d}") for d, item in enumerate(var)]
        kind = list if isinstance(described.elements, list) else tuple
        return kind(
            _argument(builder, *pair) for pair in zip(items, described.elements, strict=True)
        )
    if isinstance(described, spec.Object):
        return described.object_type(_expr=var, _name=var.name)
    return var.ty.values[0] if isinstance(described, spec.Int) else Tensor(_expr=var)


def _as_parameters(
    builder: BlockBuilder, variables: list[Var], mode: str, name: str
) -> tuple[list[Var], list[Var]]:
    """The function's parameters for `variables`, and the variable to use for each inside it.

    In the mode "packed" there is one parameter, a tuple, and its items are emitted.
    """
    if mode != "packed":
        return variables, list(variables)
    whole = Var(name, TupleType(var.ty for var in variables))
    return [whole], [builder.emit(whole[d], var.name) for d, var in enumerate(variables)]


def _emit_method(
    builder: BlockBuilder, name: str, method: spec.MethodSpec, params: Parameters, effects: Effects
) -> None:
    effects = () if method.effect_mode == "none" else effects
    params = () if method.param_mode == "none" else params
    pairs = list(zip(method.arg_names, method.arg_specs, strict=True))
    inputs = [Var(arg_name, _type_of(arg_name, described)) for arg_name, described in pairs]
    groups = [effect.create(path.replace(".", "_")) for path, effect in effects]
    weights = [Var(path.replace(".", "_"), param._expr.ty) for path, param in params]
    with builder.function(name):
        with builder.dataflow():
            states = [var for group in groups for var in group]
            effect_mode = method.effect_mode if states else "plain"
            state_params, items = _as_parameters(builder, states, effect_mode, "packed_effects")
            for (_, effect), group in zip(effects, groups, strict=True):
                effect.set_state([items.pop(0) for _ in group])
            weight_params, items = _as_parameters(
                builder, weights, method.param_mode, "packed_params"
            )
            for (_, param), var in zip(params, items, strict=True):
                param._expr = var
            args = {
                arg_name: _argument(builder, var, described)
                for var, (arg_name, described) in zip(inputs, pairs, strict=True)
            }
            result = unwrapped(method.method(**args))
            result = Tuple([]) if result is None else result
            if effects:
                result = result, [var for _, effect in effects for var in effect.finalize()]
            output = builder.emit_output(result)
        global_var = builder.emit_func_output(output, [*inputs, *state_params, *weight_params])
    function = builder.get()[global_var].with_attr("num_input", len(inputs) + len(state_params))
    if unbound := _walk.free_vars(function):
        raise error.ValueError(
            f"{name} uses {unbound[0]!r}, a {unbound[0].ty!r} that is no argument, and no "
            "Parameter that the module's attributes lead to"
        )
    builder.update_func(global_var, function)


def export(methods: spec.ModuleSpec, params: Parameters, effects: Effects, debug: bool) -> IRModule:
    builder = BlockBuilder()
    io = IOEffect() if debug else None
    if io:
        effects = [("_io", io), *effects]
    if effects:
        with builder.function("_initialize_effect", []):
            with builder.dataflow():
                initial: list[Var] = []
                for path, effect in effects:
                    initial += effect.emit_init(path.replace(".", "_"), builder)
                output = builder.emit_output(initial)
            builder.emit_func_output(output)
    token = io_effect.set(io)
    try:
        for name, method in zip(methods.method_names, methods.method_specs, strict=True):
            _emit_method(builder, name, method, params, effects)
    finally:
        io_effect.reset(token)
    return builder.get()


def _as_argument(value: Any, described: Any) -> Any:
    if isinstance(described, spec.Tuple):
        if not isinstance(value, list | tuple) or len(value) != len(described.elements):
            raise error.TypeError(
                f"expected {len(described.elements)} values for {described.name!r}"
            )
        return tuple(map(_as_argument, value, described.elements))
    return runtime.Shape([value]) if isinstance(described, spec.Int) else value


class TorchModule:
    """What `Module.jit` gives. `module[method](*args)` takes and gives PyTorch's tensors, and the
    effects last from call to call."""

    def __init__(
        self, methods: spec.ModuleSpec, vm: VirtualMachine, params: list[runtime.Tensor]
    ) -> None:
        self.vm, self.params = vm, params
        self._methods = dict(zip(methods.method_names, methods.method_specs, strict=True))
        has_effects = "_initialize_effect" in vm._module
        self.effects = vm["_initialize_effect"]() if has_effects else None

    def __getitem__(self, method_name: str) -> Callable[..., Any]:
        if method_name not in self._methods:
            raise error.ValueError(
                f"expected one of the methods {', '.join(self._methods)}, got {method_name!r}"
            )
        method = self._methods[method_name]

        def passed(values: Sequence[Any], mode: str) -> Sequence[Any]:
            return {"plain": values, "packed": [values], "none": []}[mode]

        def call(*args: Any) -> Any:
            if len(args) != len(method.arg_specs):
                raise error.TypeError(
                    f"{method_name} takes {len(method.arg_specs)} arguments, got {len(args)}"
                )
            effects = passed(self.effects or (), method.effect_mode if self.effects else "none")
            inputs = map(_as_argument, args, method.arg_specs)
            result = self.vm[method_name](
                *inputs, *effects, *passed(self.params, method.param_mode)
            )
            if effects:
                result, self.effects = result
            return to_torch(result)

        return call
