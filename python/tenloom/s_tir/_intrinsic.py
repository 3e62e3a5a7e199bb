"""The registry of tensor intrinsics that `Schedule.tensorize` takes by name."""

from __future__ import annotations

from tenloom import _core, error
from tenloom.tirx import PrimFunc

_registered: dict[str, TensorIntrin] = {}


class TensorIntrin:
    """A description `desc`, which is loops around one block, and its implementation `impl`."""

    def __init__(self, desc: PrimFunc, impl: PrimFunc, name: str = "intrinsic") -> None:
        if not isinstance(desc, PrimFunc) or not isinstance(impl, PrimFunc):
            raise error.TypeError("TensorIntrin: expected two functions under @T.prim_func")
        self.desc, self.impl = desc, impl
        self._intrinsic = _core.Intrinsic(name, desc, impl, None, None)

    @staticmethod
    def register(name: str, desc: PrimFunc, impl: PrimFunc, override: bool = False) -> None:
        if name in _registered and not override:
            raise error.ValueError(
                f"the intrinsic {name!r} is already registered: pass override=True"
            )
        _registered[name] = TensorIntrin(desc, impl, name)

    @staticmethod
    def get(name: str, allow_missing: bool = False) -> TensorIntrin | None:
        if name not in _registered and not allow_missing:
            raise error.ValueError(
                f"no intrinsic is registered as {name!r}: use TensorIntrin.register"
            )
        return _registered.get(name)
