"""Makes a package importable under a second name, with the very same module objects."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Alias:
    """The finder and the loader of the modules below an alias."""

    def __init__(self, alias: str, package: str) -> None:
        self._alias = alias
        self._package = package

    def _real_name(self, name: str) -> str:
        return self._package + name.removeprefix(self._alias)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{self._alias}."):
            return None
        if importlib.util.find_spec(self._real_name(name)) is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever it finds under its name once the module has run.
        sys.modules[module.__name__] = importlib.import_module(self._real_name(module.__name__))


def install(alias: str, package: str) -> None:
    """Called by the alias package as it is imported, which this replaces."""
    sys.meta_path.insert(0, _Alias(alias, package))
    sys.modules[alias] = importlib.import_module(package)
