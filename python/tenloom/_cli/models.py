"""`tenloom compile`, `run` and `bench`."""

from __future__ import annotations

import argparse
import collections
import logging
import statistics
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import tenloom
from tenloom import _core, error
from tenloom._cli import arrays, language
from tenloom._cli.trace import Trace
from tenloom._models.entries import from_onnx, from_torch
from tenloom._models.model import Model, load_model, params_beside, require_not_among


def _format_of(path: Path) -> str:
    """The file's format, as a suffix. Magic bytes come first, since a library may be `net.so.1`."""
    if not path.is_file():
        raise error.FileNotFoundError(f"there is no file {str(path)!r}")
    with path.open("rb") as file:
        return {b"\x7fELF": ".so", b"PK\3\4": ".pt2"}.get(file.read(4), path.suffix.lower())


def _model(options: argparse.Namespace) -> Model:
    path, target = options.model, getattr(options, "target", None)
    if threads := getattr(options, "threads", None):
        tenloom.set_num_threads(threads)
    if language.is_language_model(path):
        raise error.ValueError(f"{str(path)!r} is taken for a language model: use `tenloom chat`")
    kind = _format_of(path)
    if getattr(options, "quantize", None) or getattr(options, "context", None):
        raise error.ValueError("--quantize and --context are for language models")
    if kind == ".so":
        return load_model(path)
    progress = sys.stderr.isatty()
    if kind != ".pt2":
        return from_onnx(path, shapes=dict(options.shape), target=target, progress=progress)
    return from_torch(_program(path), target=target, progress=progress)


def _dtypes_of(model: Model) -> dict[str, Any]:
    return {name: dtype for name, (dtype, _) in model._inputs.items()}


def _files_read(model: Model, options: argparse.Namespace) -> list[Path]:
    """The files that the command reads, which its output must not overwrite."""
    return [options.model, *model._sources, *arrays.files_of(options.inputs)]


def _program(path: Path) -> Any:
    import torch

    logging.disable()  # `torch.export.load` logs a traceback before it raises.
    try:
        with path.open("rb") as file:  # PyTorch takes only UTF-8 paths that end in .pt2.
            return torch.export.load(file)
    except (RuntimeError, zipfile.BadZipFile):
        raise error.ValueError(f"{str(path)!r} is not a program of torch.export.save") from None
    finally:
        logging.disable(logging.NOTSET)


def _check_shapes_apply(options: argparse.Namespace) -> None:
    if options.shape and _format_of(options.model) in (".so", ".pt2"):
        raise error.ValueError(
            f"the sizes of {str(options.model)!r} are settled: leave out --shape"
        )


def compile(options: argparse.Namespace) -> None:
    is_language = language.is_language_model(options.model)
    if not is_language:
        _check_shapes_apply(options)
    if options.output:
        library = options.output
    elif options.model.is_file():
        library = options.model.with_suffix(".so")
    else:
        library = Path(f"{options.model.resolve().name}.so")
    params = params_beside(library)
    require_not_among([options.model], library)
    if not options.output and library.exists() and not _core.is_model_library(library):
        raise error.OSError(
            f"{str(library)!r} is in the way, and is no exported model: move it, or give -o"
        )
    model = language.load(options) if is_language else _model(options)
    model.export_library(library)
    print(f"Wrote {library} and {params}")


def run(options: argparse.Namespace) -> None:
    _check_shapes_apply(options)
    contents = arrays.read(options.inputs)
    model = _model(options)
    if options.output:
        arrays.check_destination(options.output, len(model.output_names))
        require_not_among(_files_read(model, options), options.output)
    listed, named = arrays.as_inputs(contents, _dtypes_of(model))
    results = model(*listed, **named)
    outputs = dict(
        zip(model.output_names, results if isinstance(results, tuple) else [results], strict=True)
    )
    if options.output:
        arrays.write(options.output, outputs)
    for name, array in outputs.items():
        print(
            f"{name}: {array.dtype}{list(array.shape)}" + ("" if options.output else f"\n{array}")
        )


def _random_inputs(model: Model, shapes: dict[str, Any]) -> list[Any]:
    if unknown := shapes.keys() - set(model.input_names):
        raise error.ValueError(f"the model has no input {min(unknown)!r}")
    random, inputs = np.random.default_rng(0), []
    for name, (dtype, declared) in model._inputs.items():
        shape = shapes.get(name, declared)
        if not all(isinstance(n, int) for n in shape):
            raise error.ValueError(
                f"the input {name!r} has the shape {tuple(shape)}: give files, or --shape"
            )
        # Integers are 0 or 1, which serve both as subscripts and as masks.
        values = random.standard_normal(shape) if dtype._is_float else random.integers(0, 2, shape)
        inputs.append(np.asarray(values, dtype))
    return inputs


def bench(options: argparse.Namespace) -> None:
    if language.is_language_model(options.model):
        language.bench(options)
        return
    contents = arrays.read(options.inputs)
    model = _model(options)
    if options.trace:
        require_not_among(_files_read(model, options), options.trace)
    listed, named = arrays.as_inputs(contents, _dtypes_of(model))
    inputs = listed if options.inputs else _random_inputs(model, dict(options.shape))
    model(*inputs, **named)
    totals, profiles = [], []
    for _ in range(options.repeat or 20):
        start = time.perf_counter()
        model(*inputs, **named)
        totals.append(time.perf_counter() - start)
        profiles.append(model.profile(*inputs, **named))
    kernels: dict[str, list[float]] = collections.defaultdict(list)
    for runs in zip(*profiles, strict=True):  # The runs of one kernel, over all the calls.
        label, _ = runs[0]
        kernels[label].append(statistics.median(seconds for _, seconds in runs))
    whole = sum(map(sum, kernels.values())) or 1
    print(f"{'ms':>9} {'share':>6} {'calls':>5}  kernel")
    for label, times in sorted(kernels.items(), key=lambda item: -sum(item[1])):
        print(f"{sum(times) * 1e3:9.3f} {sum(times) / whole:6.1%} {len(times):5}  {label}")
    median, threads = statistics.median(totals) * 1e3, tenloom.num_threads()
    print(f"{median:9.3f} ms a call: the median of {len(totals)}, on {threads} threads")
    if options.trace:
        trace = Trace(options.model.name)
        for number in range(len(totals)):
            trace.record(f"call {number}", model, *inputs, **named)
        trace.write(options.trace)
