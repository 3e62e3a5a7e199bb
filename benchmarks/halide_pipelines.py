"""The custom operators in Halide, scheduled by its Adams2019 autoscheduler."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def _compiled(
    define: Callable[..., Any], shape: tuple[int, int], *arrays: Any
) -> Callable[[], Any]:
    """Autoschedules and compiles the pipeline from `define`. Halide lists axes innermost first."""
    import halide as hl

    hl.load_plugin(str(next(Path(hl.__file__).parent.glob("lib*/libautoschedule_adams2019.so"))))
    inputs = [hl.ImageParam(hl.Float(32), 2) for _ in arrays]
    for image, array in zip(inputs, arrays, strict=True):
        image.set_estimates([(0, n) for n in reversed(array.shape)])
    result = define(hl, hl.Var("i"), hl.Var("j"), *inputs)
    result.set_estimates([(0, n) for n in reversed(shape)])
    pipeline, target = hl.Pipeline(result), hl.get_jit_target_from_environment()
    threads = {"parallelism": str(len(os.sched_getaffinity(0)))}
    pipeline.apply_autoscheduler(target, hl.AutoschedulerParams("Adams2019", threads))
    kernel = pipeline.compile_to_callable(inputs, target)

    def call() -> Any:
        out = np.empty(shape, "float32")
        kernel(*arrays, out)
        return out

    return call


def min_plus(a: Any, b: Any) -> Callable[[], Any]:
    def define(hl: Any, i: Any, j: Any, x: Any, y: Any) -> Any:
        k, least, result = hl.RDom([(0, a.shape[1])]), hl.Func("least"), hl.Func("result")
        least[j, i] = hl.f32(np.inf)
        least[j, i] = hl.min(least[j, i], x[k.x, i] + y[j, k.x])
        result[j, i] = least[j, i]
        return result

    return _compiled(define, (len(a), b.shape[1]), a, b)


def l1_distance(a: Any, b: Any) -> Callable[[], Any]:
    def define(hl: Any, i: Any, j: Any, x: Any, y: Any) -> Any:
        k, total, result = hl.RDom([(0, a.shape[1])]), hl.Func("total"), hl.Func("result")
        total[j, i] = hl.f32(0)
        total[j, i] += hl.abs(x[k.x, i] - y[k.x, j])
        result[j, i] = total[j, i]
        return result

    return _compiled(define, (len(a), len(b)), a, b)
