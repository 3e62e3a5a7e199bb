"""Targets: the CPUs and GPUs for which code is generated."""

from __future__ import annotations

import contextvars
import importlib
import json
import re
import shlex
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from tenloom import _core, _spellings, error

__all__ = ["Target", "TargetKind"]

TargetLike: TypeAlias = "str | Mapping[str, Any] | Target"

# The kinds of GPU that Tenloom compiles for and runs on.
GPU_KINDS = ("cuda", "rocm", "opencl")
_KEYS_OF_KIND = {
    "llvm": ("cpu",),
    "c": ("cpu",),
    "cuda": ("cuda", "gpu"),
    "nvptx": ("cuda", "gpu"),
    "opencl": ("opencl", "gpu"),
    "rocm": ("rocm", "gpu"),
    "metal": ("metal", "gpu"),
    "vulkan": ("vulkan", "gpu"),
    "webgpu": ("webgpu", "gpu"),
    "hexagon": ("hexagon", "cpu"),
    "sdaccel": ("sdaccel", "hls"),
    "aocl": ("aocl", "hls"),
    "aocl_sw_emu": ("aocl", "hls"),
    "ext_dev": ("cpu",),
    "stackvm": ("cpu",),
}
_LIMITS = ("max_num_threads", "max_shared_memory_per_block", "multi_processor_count")
# An option outside these two lists is refused, since a misspelt one would silently give code for
# the wrong machine.
_OPTIONS = ("mcpu", "mattr", "mtriple", "arch", "from_device", *_LIMITS)
_OPTIONS_OF_TVM = (
    "cl-opt device fast-math fast-math-arcp fast-math-contract fast-math-ninf fast-math-nnan "
    "fast-math-nsz fast-math-reassoc interface-api jit l2_cache_size_bytes libs "
    "link-params mabi max_function_args max_threads_per_block mfloat-abi model num-cores "
    "opt-level registers_per_block runtime system-lib tag target target_device_type "
    "texture_spatial_limit thread_warp_size unpacked-api vector-width"
)
_LIST_OPTIONS = ("mattr", "libs", "keys")

_scopes: contextvars.ContextVar[tuple[Target, ...]] = contextvars.ContextVar("targets", default=())


@dataclass(frozen=True)
class TargetKind:
    name: str


class _Gpu(NamedTuple):
    """The fields of a GPU, in the order in which `_core.Target` takes and gives them."""

    device_type: int = 0
    arch: str = ""
    threads: int = 0
    shared_bytes: int = 0
    processors: int = 0


def _parse(text: str) -> dict[str, Any]:
    try:
        if text.lstrip().startswith("{"):
            return dict(json.loads(text))
        kind, *flags = shlex.split(text)
    except ValueError as cause:
        raise error.ValueError(f"Target: cannot read {text!r}: {cause}") from None
    options: dict[str, Any] = {"kind": kind}
    for flag in flags:
        if not flag.startswith("-"):
            raise error.ValueError(f"Target: expected an option such as -mcpu=NAME, got {flag!r}")
        name, has_value, value = flag.lstrip("-").partition("=")
        options[name] = value if has_value else True
    return options


@_spellings.with_old_members
class Target:
    """A kind of device, with options. It is also a context manager that sets the default.

    `Target("llvm")` is this CPU with every extension that it has. `mcpu`, `mattr` and `mtriple`
    name another, as in `"llvm -mcpu=x86-64-v3"` or
    `{"kind": "llvm", "mtriple": "aarch64-linux-gnu"}`. "cuda", "rocm" and "opencl" are the first
    such device, or that whose index is `from_device`, unless `arch`, `max_num_threads`,
    `max_shared_memory_per_block` or `multi_processor_count` say otherwise.
    """

    def __init__(self, target: TargetLike, host: TargetLike | None = None) -> None:
        if isinstance(target, Target):
            options = target.export()
        elif isinstance(target, str):
            options = _parse(target)
        elif isinstance(target, Mapping):
            options = dict(target)
        else:
            raise error.TypeError(
                f"Target: expected a str, a dict or a Target, got {type(target).__name__}"
            )
        kind = options.pop("kind", None)
        if not isinstance(kind, str) or kind not in _KEYS_OF_KIND:
            raise error.ValueError(
                f"Target: expected one of the kinds {', '.join(_KEYS_OF_KIND)}, got {kind!r}"
            )
        for name in _LIST_OPTIONS:
            if name in options:
                items = options[name]
                if not isinstance(items, Iterable):
                    raise error.ValueError(f"Target: expected a list of names as {name}")
                options[name] = items.split(",") if isinstance(items, str) else list(items)
        own_host = options.pop("host", None)
        host = own_host if host is None else host
        self.kind = TargetKind(kind)
        self.host = None if host is None else Target(host)
        device = [options["device"]] if "device" in options else []
        self.keys = list(dict.fromkeys([*options.pop("keys", ()), *device, *_KEYS_OF_KIND[kind]]))
        self.attrs: Mapping[str, Any] = MappingProxyType(options)

    @staticmethod
    def current(allow_none: bool = True) -> Target | None:
        """The target of the innermost `with`."""
        if scopes := _scopes.get():
            return scopes[-1]
        if allow_none:
            return None
        raise error.ValueError("there is no current target: use `with Target(...)`")

    @staticmethod
    def from_device(device: str | _core.Device) -> Target:
        place = _core.Device._parse(device, 0) if isinstance(device, str) else device
        if place.type == "cpu":
            return Target("llvm")
        return Target(
            {"kind": place.type, "from_device": place.index} if place.exist else place.type
        )

    def with_host(self, host: TargetLike | None = None) -> Target:
        return Target({"kind": self.kind.name, "keys": self.keys, **self.attrs}, host)

    def export(self) -> dict[str, Any]:
        """The dict that makes an equal Target."""
        host = {"host": self.host.export()} if self.host else {}
        return {"kind": self.kind.name, "keys": list(self.keys), **self.attrs, **host}

    @property
    def mcpu(self) -> str:
        return str(self.attrs.get("mcpu", ""))

    @property
    def mattr(self) -> list[str]:
        return list(self.attrs.get("mattr", ()))

    @property
    def libs(self) -> list[str]:
        return list(self.attrs.get("libs", ()))

    @property
    def model(self) -> str:
        return str(self.attrs.get("model", "unknown"))

    @property
    def cpu_features(self) -> frozenset[str]:
        """The extensions of the CPU that code may use, as LLVM names them."""
        return frozenset(self._resolved().features)

    @property
    def arch(self) -> str:
        """The GPU's architecture, such as "sm_80" or "gfx90a", or "" for a CPU."""
        return _Gpu(*gpu).arch if (gpu := self._resolved().gpu) else ""

    @property
    def max_num_threads(self) -> int:
        """The most threads in a GPU block, or 1 for a CPU."""
        return _Gpu(*gpu).threads if (gpu := self._resolved().gpu) else 1

    def _device(self) -> _core.Device:
        """Returns the device on which models for this target keep their tensors."""
        if "gpu" not in _KEYS_OF_KIND[self.kind.name]:
            return _core.Device._parse("cpu", 0)
        return _core.Device._parse(f"{self.kind.name}:{self.attrs.get('from_device', 0)}", 0)

    def _gpu(self) -> tuple[int, str, int, int, int]:
        device = self._device()
        known = _Gpu(*_core.Target.gpu_of(device)) if "from_device" in self.attrs else _Gpu()
        limits = known.threads, known.shared_bytes, known.processors
        try:
            threads, shared_bytes, processors = (
                int(self.attrs.get(name, limit))
                for name, limit in zip(_LIMITS, limits, strict=True)
            )
        except ValueError as cause:
            raise error.ValueError(f"Target: expected numbers as a GPU's limits: {cause}") from None
        arch = str(self.attrs.get("arch", self.mcpu)) or known.arch
        return device.dlpack_device_type(), arch, threads, shared_bytes, processors

    def _resolved(self) -> _core.Target:
        """Returns the C++ target: a CPU, with the GPU that it launches kernels on, if any."""
        for name in self.attrs.keys() - {*_OPTIONS, *_OPTIONS_OF_TVM.split()}:
            raise error.ValueError(
                f"Target: there is no option {name!r}: expected one of {', '.join(_OPTIONS)}"
            )
        if self.kind.name in (*GPU_KINDS, "nvptx"):
            return (self.host or Target("llvm"))._resolved().with_gpu(self._gpu())
        if self.kind.name not in ("llvm", "c", "stackvm", "ext_dev"):
            raise error.ValueError(
                f"Tenloom cannot compile for {self.kind.name!r}: "
                f"it supports llvm, {', '.join(GPU_KINDS)}"
            )
        triple = self.attrs.get("mtriple", self.attrs.get("target", ""))
        native = _core.Target(str(triple), self.mcpu, ",".join(self.mattr))
        # An architecture version, such as "+v8.2a", is not a feature.
        asked = {item[1:] for item in self.mattr if re.fullmatch(r"\+(?!v[\d.]+a$).*", item)}
        removed = any(item.startswith("-") for item in self.mattr)
        if not removed and (unused := asked - set(native.features)):
            warnings.warn(
                f"-mattr: Tenloom has no use for {', '.join(sorted(unused))}", stacklevel=2
            )
        return native

    def __enter__(self) -> Target:
        _scopes.set((*_scopes.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _scopes.set(_scopes.get()[:-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self.export() == other.export()

    def __hash__(self) -> int:
        return hash(self.kind)

    def __reduce__(self) -> tuple[type[Target], tuple[dict[str, Any]]]:
        return Target, (self.export(),)

    def __str__(self) -> str:
        words = [self.kind.name]
        for name, value in self.attrs.items():
            text = ",".join(value) if isinstance(value, list) else str(value)
            words.append(f"-{name}" if value is True else f"-{name}={shlex.quote(text)}")
        return " ".join(words)

    def __repr__(self) -> str:
        return f"Target({str(self)!r})"


def __getattr__(name: str) -> Any:
    if name == "codegen":
        return importlib.import_module(f"{__name__}.{name}")
    return _spellings.old_name(__name__, name)
