"""`tenloom bench --trace`: a model's calls and their kernels, in the JSON that Perfetto opens."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import Any

from tenloom import _core
from tenloom._models.model import Model


class Trace:
    """Timed spans on one track. The span of each kernel nests within the span of its call."""

    def __init__(self, title: str) -> None:
        self._origin = time.monotonic()  # The runtime's timelines use this clock too.
        self._events: list[dict[str, Any]] = [
            {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}}
        ]

    def record(self, name: str, model: Model, /, *args: Any, **kwargs: Any) -> None:
        """Calls the model once, and adds spans for the call and for its kernels."""
        start = time.monotonic()
        kernels = model._timeline(*args, **kwargs)
        self._add("call", name, start, time.monotonic() - start)
        for label, begins, seconds in kernels:
            self._add("kernel", label, begins, seconds)

    def write(self, path: Path) -> None:
        def dump(temporary: str | os.PathLike[str]) -> None:
            Path(temporary).write_text(json.dumps({"traceEvents": self._events}))

        _core.replace_file(path, dump)
        print(f"Wrote {path}, which Perfetto opens")

    def _add(self, category: str, name: str, start: float, seconds: float) -> None:
        span = {"ts": (start - self._origin) * 1e6, "dur": seconds * 1e6}
        self._events.append({"ph": "X", "pid": 1, "tid": 1, "cat": category, "name": name} | span)
