"""Modules, which hold parameters, effects and other modules in their attributes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tenloom import error, runtime
from tenloom.ir import IRModule
from tenloom.relax.frontend.nn import exporter
from tenloom.relax.frontend.nn._effects import Effect
from tenloom.relax.frontend.nn._tensor import (
    Object,
    Parameter,
    Tensor,
    get_default_dtype,
    set_default_dtype,
    wrap_nested,
)
from tenloom.relax.frontend.nn.spec import ModuleSpec
from tenloom.relax.vm import VirtualMachine
from tenloom.relax.vm_build import build
from tenloom.target import Target

__all__ = [
    "Effect",
    "Module",
    "ModuleDict",
    "ModuleList",
    "Mutator",
    "Object",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "Tensor",
    "get_default_dtype",
    "set_default_dtype",
    "wrap_nested",
]


class Module:
    """Calling it runs `forward`. A subclass need not call `__init__`."""

    def _members(self) -> list[tuple[Any, Any]]:
        return list(vars(self).items())

    def _replace(self, key: Any, value: Any) -> None:
        setattr(self, key, value)

    def _find(self, kind: type, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Yields the members of this kind at any depth, by dotted name, in order of assignment."""
        for key, member in self._members():
            if isinstance(member, kind):
                yield f"{prefix}{key}", member
            elif isinstance(member, Module):
                yield from member._find(kind, f"{prefix}{key}.")

    def named_parameters(self, prefix: str = "") -> Iterator[tuple[str, Parameter]]:
        return self._find(Parameter, prefix)

    def parameters(self) -> Iterator[Parameter]:
        return (param for _, param in self.named_parameters())

    def state_dict(
        self, *, prefix: str = "", destination: dict[str, Parameter] | None = None
    ) -> dict[str, Parameter]:
        found = {} if destination is None else destination
        found.update(self.named_parameters(prefix))
        return found

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """Loads data from Parameters or tensors. Gives the missing names and the unknown ones."""
        own = self.state_dict()
        missing = [name for name in own if name not in state_dict]
        unknown = [name for name in state_dict if name not in own]
        if strict and (missing or unknown):
            raise KeyError(f"load_state_dict: {missing} are missing, and {unknown} are unknown")
        for name in own.keys() & state_dict.keys():
            given = state_dict[name]
            own[name].data = given.data if isinstance(given, Parameter) else given
        return missing, unknown

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "forward"):
            raise error.NotImplementedError(f"{type(self).__name__} has no `forward`")
        return self.forward(*args, **kwargs)

    def to(self, dtype: str | None = None) -> None:
        """Changes the dtype of all its parameters and effects."""
        for _, member in self._members():
            if isinstance(member, Module | Parameter | Effect):
                member.to(dtype=dtype)
        if dtype is not None and isinstance(vars(self).get("dtype"), str):
            self.dtype = dtype

    def export_tvm(self, spec: Any, debug: bool = False, allow_extern: bool = False) -> Any:
        """Gives the IRModule, and each parameter with its name.

        Each function takes its inputs, then the effects, and then the weights. If there are
        effects, `_initialize_effect` gives their tuple, and each function gives (result, effects).

        Args:
            spec: For each method, by its name, a `spec.Tensor`, `int` or a tuple for each argument.
            debug: Whether to add the effect that `debug_func` needs.
            allow_extern: Whether to give a list of external modules too, which is empty.
        """
        params = list(self.named_parameters())
        methods = ModuleSpec.from_raw(spec, self)
        module: IRModule = exporter.export(methods, params, list(self._find(Effect)), debug)
        return (module, params, []) if allow_extern else (module, params)

    def jit(
        self,
        spec: Any,
        device: str | runtime.Device = "cpu",
        pipeline: Any = "default_build",
        out_format: str = "torch",
        debug: bool = False,
    ) -> exporter.TorchModule:
        """Compiles the methods, to be called on PyTorch's tensors. Each parameter needs data."""
        if out_format != "torch":
            raise error.ValueError(f"jit: expected the out_format 'torch', got {out_format!r}")
        methods, resolved = ModuleSpec.from_raw(spec, self), runtime.device(device)
        module, params = self.export_tvm(methods, debug)
        if empty := [name for name, param in params if param.data is None]:
            raise error.ValueError(f"jit: the parameters {', '.join(empty)} have no data")
        vm = VirtualMachine(
            build(module, Target.from_device(resolved), relax_pipeline=pipeline), resolved
        )
        return exporter.TorchModule(
            methods, vm, [param.data.copyto(resolved) for _, param in params]
        )


class _List(Module):
    def __init__(self, members: Iterable[Any] | None) -> None:
        self._items = list(members or ())

    def _members(self) -> list[tuple[Any, Any]]:
        return list(enumerate(self._items))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._items[index] = value

    def _replace(self, key: Any, value: Any) -> None:
        self[key] = value

    def append(self, value: Any) -> None:
        self._items.append(value)

    def extend(self, values: Iterable[Any]) -> None:
        self._items.extend(values)


class ModuleList(_List):
    """A list of modules. Calling it applies them one after another."""

    def __init__(self, modules: Iterable[Module]) -> None:
        super().__init__(modules)

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x


class ParameterList(_List):
    def __init__(self, params: Iterable[Parameter] | None = None) -> None:
        super().__init__(params)


class _Dict(Module, dict[str, Any]):
    __hash__ = object.__hash__  # type: ignore[assignment]

    def _members(self) -> list[tuple[Any, Any]]:
        return list(self.items())

    def _replace(self, key: Any, value: Any) -> None:
        self[key] = value


class ModuleDict(_Dict):
    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        self.update(modules or {})


class ParameterDict(_Dict):
    def __init__(self, params: Mapping[str, Parameter] | None = None) -> None:
        self.update(params or {})


# The first class that matches decides, so the containers come before Module, their base.
_VISITS: dict[type, str] = {
    ModuleList: "visit_modulelist",
    ModuleDict: "visit_moduledict",
    ParameterList: "visit_parameterlist",
    ParameterDict: "visit_parameterdict",
    Effect: "visit_effect",
    Module: "visit_module",
    Parameter: "visit_param",
}


class Mutator:
    """Replaces the members of a model.

    Each `visit_*` method takes a member's dotted name and the member, and gives its replacement. By
    default it visits the member's own members.
    """

    def _inside(self, name: str, node: Any) -> Any:
        return self.visit(name, node)

    visit_module = visit_modulelist = visit_moduledict = visit_param = visit_effect = _inside
    visit_parameterlist = visit_parameterdict = _inside

    def visit(self, name: str, node: Any) -> Any:
        for key, member in node._members() if isinstance(node, Module) else ():
            method = next((m for kind, m in _VISITS.items() if isinstance(member, kind)), None)
            if method:
                path = f"{name}.{key}" if name else str(key)
                node._replace(key, getattr(self, method)(path, member))
        return node
