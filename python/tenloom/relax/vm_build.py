"""Compiles a module that has functions of Relax."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from tenloom import error
from tenloom._compile import target_or_default
from tenloom.ir import IRModule
from tenloom.relax import _archive, _walk, transform
from tenloom.relax._compiler.code import Code
from tenloom.relax._compiler.program import Program
from tenloom.relax.expr import Function
from tenloom.relax.pipeline import get_pipeline
from tenloom.target import TargetLike

__all__ = ["VMExecutable", "build"]


class VMExecutable:
    """What `build` gives, and what `load_module` makes of its export. A VirtualMachine runs it."""

    kind = "relax.VMExecutable"

    def __init__(self, program: Program) -> None:
        self._program = program

    @property
    def mod(self) -> VMExecutable:
        return self

    def jit(self, **options: Any) -> VMExecutable:
        """The runnable module, which in Tenloom is the executable itself."""
        return self

    def stats(self) -> str:
        code, names = self._program.code, _walk.graph_functions(self._program.module)
        return (
            f"Relax executable for {code.target}\n  Functions: {', '.join(names)}\n"
            f"  Compiled graphs: {len(code.graphs)}\n  Kernels of their own: {len(code.kernels)}\n"
        )

    def as_text(self) -> str:
        """There is no bytecode, so this is the module's script."""
        return self._program.module.script()

    def as_python(self) -> NoReturn:
        raise error.NotImplementedError("as_python: there is no bytecode: use as_text")

    def export_library(
        self, file_name: str | os.PathLike[str], *, workspace_dir: object = None, **linking: Any
    ) -> None:
        """Writes one file, with the constants, which `runtime.load_module` reads. It is no shared
        library, whatever its name, and needs Tenloom's Python package."""
        if given := [name for name, value in linking.items() if value]:
            raise error.NotImplementedError(
                f"export_library: an executable of Relax is not linked, and so takes no {given[0]}"
            )
        _archive.save(file_name, self._program.module, self._program.code)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        """`stats`, `as_text`, or one of the module's PrimFuncs."""
        if name in ("stats", "as_text"):
            return getattr(self, name)  # type: ignore[no-any-return]
        if name not in self._program.module._prim_funcs():
            raise error.AttributeError(
                f"the executable has no PrimFunc {name!r}: other functions need a VirtualMachine"
            )
        return self._program.kernel(name)

    get_function = __getitem__


def _pipeline(given: Any, look_up: Callable[[str], Any]) -> Callable[[IRModule], IRModule]:
    """Resolves a pass or its name. The default pipelines are skipped: only TVM's VM needs them."""
    if given in (None, "default", "default_build"):
        return lambda module: module
    return look_up(given) if isinstance(given, str) else given  # type: ignore[no-any-return]


def _no_named_pipeline(name: str) -> NoReturn:
    raise error.ValueError(f"build: expected the tir_pipeline 'default' or a pass, got {name!r}")


def build(
    mod: IRModule,
    target: TargetLike | None = None,
    params: Mapping[str, Any] | None = None,
    relax_pipeline: Any = "default",
    tir_pipeline: Any = "default",
    exec_mode: str = "bytecode",
    *,
    pipeline: Any = None,
    system_lib: bool | None = None,
) -> VMExecutable:
    """Compiles a module.

    Args:
        target: By default that of the enclosing `with Target(...)`, or else this CPU.
        params: Values, by name, for parameters of `main` that are to be constants.
        relax_pipeline: Passes to run first, or their name. `pipeline` is its older name.
        tir_pipeline: Passes to run after `relax_pipeline`.
        exec_mode: "bytecode" and "compiled" behave alike.
    """
    module = (
        IRModule.from_expr(mod) if isinstance(mod, Function) else getattr(mod, "ir_module", mod)
    )
    if not isinstance(module, IRModule):
        raise error.TypeError(f"build: expected an IRModule, got {type(mod).__name__}")
    if exec_mode not in ("bytecode", "compiled"):
        raise error.ValueError(
            f"build: expected the exec_mode 'bytecode' or 'compiled', got {exec_mode!r}"
        )
    if system_lib:
        raise error.NotImplementedError("build: there is no system_lib: use export_library")
    chosen = target_or_default(target)
    if params and "main" in module:
        names = {param.name for param in _walk.graph_function("build", module, "main").params}
        known = {name: value for name, value in params.items() if name in names}
        module = transform.BindParams("main", known)(module)
    with chosen:
        module = _pipeline(pipeline or relax_pipeline, get_pipeline)(module)
        module = _pipeline(tir_pipeline, _no_named_pipeline)(module)
    program = Program(transform.Normalize()(module), Code(chosen))
    program.prepare()
    return VMExecutable(program)


def load(path: str | os.PathLike[str]) -> VMExecutable:
    return VMExecutable(Program(*_archive.load(path)))
