from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tenloom import _core
from tenloom._register import registered


@registered
class Function(_core.Function):
    """A function of generated code, C, C++ or Python, which any of them can call."""

    if TYPE_CHECKING:

        def __call__(self, *args: Any) -> Any: ...


@registered
class Module(_core.Module):
    """Named functions. Calling the module calls its only function, or the one named "main"."""

    if TYPE_CHECKING:

        def __call__(self, *args: Any) -> Any: ...

    @property
    def entry_name(self) -> str:
        names = self._function_names()
        return names[0] if len(names) == 1 else "main"

    def get_function(self, name: str, query_imports: bool = False) -> Function:
        """Raises AttributeError if there is no such function."""
        return self._get(name)

    def implements_function(self, name: str, query_imports: bool = False) -> bool:
        return name in self._function_names()

    def inspect_source(self, fmt: str = "") -> str:
        """The code as LLVM IR ("ll", the default), assembly ("asm") or scheduled "script"."""
        return self._source(fmt)

    def __getitem__(self, name: str) -> Function:
        return self._get(name)

    def __getattr__(self, name: str) -> Function:
        return self._get(name)

    def __repr__(self) -> str:
        return f"<tenloom.runtime.{type(self).__name__} of {', '.join(self._function_names())}>"


@registered
class Executable(Module):
    """What `compile` gives: a module that is ready to be called."""

    @property
    def mod(self) -> Module:
        return self

    def jit(
        self, *, fcompile: object = None, addons: object = None, force_recompile: bool = False
    ) -> Module:
        """The runnable module, which in Tenloom is the executable itself."""
        return self
