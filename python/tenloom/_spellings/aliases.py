"""Makes modules importable under second names, with the very same module objects."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from tenloom._spellings.absent import POINTER, Absent, advice_for_module


class _KeepsItsFunctions(ModuleType):
    """A package that ignores the import system's attempt to replace one of its functions with a
    submodule of the same name. It becomes a plain module again at that attempt, since pickling
    knows only plain modules."""

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(value, ModuleType) and callable(vars(self).get(name)):
            name, value = "__class__", ModuleType
        super().__setattr__(name, value)


class _Alias:
    """The finder and the loader of the modules that `real_name` knows."""

    def __init__(self, real_name: Callable[[str], str | None]) -> None:
        self._real_name = real_name

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        real = self._real_name(name)
        if real is None or (real not in sys.modules and importlib.util.find_spec(real) is None):
            return None
        return ModuleSpec(name, self, loader_state=real)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever it finds under its name once the module has run.
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)  # type: ignore[union-attr]
        package, _, name = module.__name__.rpartition(".")
        if callable(vars(sys.modules[package]).get(name)):
            sys.modules[package].__class__ = _KeepsItsFunctions


class _AbsentModules:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if advice_for_module(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Absent(spec.name, str(advice_for_module(spec.name)))

    def exec_module(self, module: ModuleType) -> None:
        pass


class _LastResort:
    """The last finder, which points to the manual when no other finds a module of Tenloom's."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        if name.startswith("tenloom."):
            # Under any other name than the one asked for, `from ... import` keeps this message.
            alias = "tvm" + name.removeprefix("tenloom")
            raise ModuleNotFoundError(f"there is no {name}. {POINTER}", name=alias)


def install_absent_modules() -> None:
    sys.meta_path.append(_LastResort())
    sys.meta_path.insert(0, _AbsentModules())


def install_modules(real_names: Mapping[str, str]) -> None:
    """Installs an alias for each module. The submodules of an alias are those of its module."""

    def real_name(name: str) -> str | None:
        parent, _, last = name.rpartition(".")
        if name in real_names:
            return real_names[name]
        return f"{real_names[parent]}.{last}" if parent in real_names else None

    sys.meta_path.insert(0, _Alias(real_name))


def install(alias: str, package: str) -> None:
    """Makes `alias` and its submodules names for `package` and its own. The alias package calls
    this as it is imported, and is replaced by it."""
    prefix = f"{alias}."
    sys.meta_path.insert(
        0,
        _Alias(
            lambda name: package + name.removeprefix(alias) if name.startswith(prefix) else None
        ),
    )
    module = sys.modules[alias] = importlib.import_module(package)
    # `torch.compile` will not trace a file whose path starts as the origin of "tvm" does, and it
    # must trace `jit`. Two slashes name the same file, and survive `normpath`.
    if module.__spec__ and module.__spec__.origin:
        module.__spec__.origin = "//" + module.__spec__.origin.lstrip("/")
