"""Functions and modules: calling, inspecting, exporting and loading compiled code."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tenloom import _core, error
from tenloom._register import registered
from tenloom._spellings import with_old_members
from tenloom.runtime import _objects, _pickles
from tenloom.runtime._explanation import Explanation
from tenloom.runtime._timing import BenchmarkResult

__all__ = ["BenchmarkResult", "Executable", "Function", "Module", "load_module"]


@with_old_members
class DeviceSource:
    """The kernels of a module for a GPU, as text."""

    def __init__(self, module: Module, kind: str) -> None:
        self._module, self.kind = module, kind

    def inspect_source(self, fmt: str = "") -> str:
        return self._module.inspect_source(fmt or "source")

    def write_to_file(self, file_name: str | os.PathLike[str], fmt: str = "") -> None:
        path = Path(file_name)
        path.write_text(self.inspect_source(fmt or path.suffix.removeprefix(".")))


@registered
class Function(_core.Function):
    """A function of generated code, C, C++ or Python, which any of them can call."""

    # A function and its arguments that look this function up again when it is unpickled, if any.
    _origin: tuple[Callable[..., Function], tuple[Any, ...]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._origin is None:
            raise error.TypeError("only a module's or a registered function can be pickled")
        return self._origin

    if TYPE_CHECKING:

        def __call__(self, *args: Any) -> Any: ...


@registered
@with_old_members
class Module(_core.Module):
    """Named functions. Calling the module calls its only function, or the one named "main"."""

    if TYPE_CHECKING:

        def __call__(self, *args: Any) -> Any: ...

    kind = "llvm"

    @property
    def imports(self) -> tuple[DeviceSource, ...]:
        """The code for a GPU, if it was compiled for one in this process."""
        if not isinstance(self, Executable):
            return ()
        _, target, _, _ = _core.compiled_parts(self, "shown")
        if not target.gpu:
            return ()
        device_type = target.gpu[0]
        return (DeviceSource(self, _core.Device(device_type, 0).type),)

    @property
    def entry_name(self) -> str:
        names = self._function_names()
        return names[0] if len(names) == 1 else "main"

    def get_function(self, name: str, query_imports: bool = False) -> Function:
        """Raises AttributeError if there is no such function."""
        function = self._get(name)
        function._origin = Module.get_function, (self, name)
        return function

    def implements_function(self, name: str, query_imports: bool = False) -> bool:
        return name in self._function_names()

    def inspect_source(self, fmt: str = "") -> str:
        """The code as LLVM IR ("ll", the default), assembly ("asm") or scheduled "script". A GPU's
        kernels are "cl" or "cu", and "ptx" and "ptxas" are what NVRTC makes and says of those."""
        if fmt == "bc":
            raise error.ValueError("bitcode is no text: use write_to_file")
        return self._source(fmt).decode()

    def explain(self) -> Explanation:
        """What was fused, the tiles and why, the scratch memory, and the scheduled script."""
        return Explanation.of(_core.explain(self))

    def export_library(
        self,
        file_name: str | os.PathLike[str],
        *,
        addons: Sequence[str | os.PathLike[str]] = (),
        options: Sequence[str] = (),
        cc: str = "",
        fcompile: Callable[..., Any] | None = None,
        workspace_dir: object = None,
    ) -> None:
        """Writes a `.so` that `load_module` and C programs can load, or a `.o`, with a C header of
        the same stem. A `.tar` is an archive of the object, for `load_module` to link.

        Args:
            file_name: Replaced in one step, or not at all.
            addons: Objects, libraries or C sources to link in, for `call_extern`.
            options: More arguments for the C compiler.
            cc: The C compiler that links: by default `cc`, or GCC's cross compiler for the target.
            fcompile: Links in place of `cc`. It gets the file's name, a list of objects, and any
                `options` by keyword.
            workspace_dir: Accepted from TVM programs.
        """
        if isinstance(addons, str | os.PathLike) or isinstance(options, str):
            raise error.TypeError("export_library: expected lists as addons and options")
        if fcompile:
            return _objects.link_with(fcompile, self, file_name, addons or (), options)
        if Path(file_name).suffix == ".tar":
            if addons or options:
                raise error.ValueError("export_library: a .tar takes no addons or options")
            return _objects.save_object(self, Path(file_name))
        files = [str(Path(addon).absolute()) for addon in addons or ()]
        if files:
            # A kernel looks its C functions up by name, so the linker sees no need for any.
            whole = "-Wl,--whole-archive,--no-as-needed"
            files = ["-fPIC", whole, *files, "-Wl,--no-whole-archive"]
        _core.export_library(self, file_name, cc, [*files, *options])

    def write_to_file(self, file_name: str | os.PathLike[str], fmt: str = "") -> None:
        """Writes the object ("o"), LLVM IR ("ll", "bc") or assembly ("s"), by default as named."""
        path = Path(file_name)
        kind = fmt or path.suffix.removeprefix(".")
        if kind in ("o", "obj"):
            _objects.save_object(self, path)
        else:
            path.write_bytes(self._source(kind))

    def time_evaluator(
        self,
        func_name: str,
        dev: _core.Device | None = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        *,
        ctx: _core.Device | None = None,
        f_preproc: str = "",
    ) -> Callable[..., BenchmarkResult]:
        """Gives a function that takes the kernel's arguments, and times it with no Python between
        the calls. After one warm-up, each of the `repeat` results is the mean of `number` calls, or
        of as many more as fill `min_repeat_ms`."""
        if f_preproc:
            raise error.NotImplementedError("time_evaluator: there is no f_preproc")
        timer = _core.make_timer(self._get(func_name), number, repeat, min_repeat_ms / 1e3)
        return lambda *args: BenchmarkResult(timer(*args))

    def __getitem__(self, name: str) -> Function:
        return self.get_function(name)

    def __getattr__(self, name: str) -> Function:
        if name.startswith("__") and not self.implements_function(name):
            raise AttributeError(name)
        return self.get_function(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.load_module, (_pickles.module_state(self),)

    def __repr__(self) -> str:
        return f"<tenloom.runtime.{type(self).__name__} of {', '.join(self._function_names())}>"


@registered
class Executable(Module):
    """What `compile` gives: a module that is ready to be called."""

    def __new__(cls, mod: Module) -> Module:  # type: ignore[misc]
        """Returns `mod` itself. TVM's programs wrap a module to call it, which Tenloom does not
        need."""
        if not isinstance(mod, Module):
            raise error.TypeError(f"Executable: expected a Module, got {type(mod).__name__}")
        return mod

    def __init__(self, mod: Module) -> None:
        pass

    @property
    def mod(self) -> Module:
        return self

    def jit(
        self, *, fcompile: object = None, addons: object = None, force_recompile: bool = False
    ) -> Module:
        """The runnable module, which in Tenloom is the executable itself."""
        if addons:
            raise error.NotImplementedError("jit: give addons to export_library, and load that")
        return self


def load_module(path: str | os.PathLike[str], fmt: str = "") -> Module:
    """Loads what `export_library` wrote. Like any shared library, it must be trusted. A `.o` or a
    `.tar` is linked first, which takes a C compiler. A `.ll` or a `.bc` is compiled."""
    if _objects.is_of_relax(Path(path)):
        # Relax is a higher layer, so it cannot be imported statically.
        return importlib.import_module("tenloom.relax.vm_build").load(path)  # type: ignore[no-any-return]
    if Path(path).suffix in (".o", ".tar"):
        return _objects.load_object(Path(path))
    if Path(path).suffix in (".ll", ".bc"):
        return _core.load_llvm_ir(Path(path).read_bytes())
    return _core.load_module(path)
