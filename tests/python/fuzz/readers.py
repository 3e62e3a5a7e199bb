"""Damaged input for each reader, which must take it or refuse it, and never crash or hang.

A function that is taken is also compiled. It is not run, since it may now loop for ever.
"""

import collections
import contextlib
import ctypes
import functools
import importlib
import json
import random
import tempfile
from pathlib import Path

import numpy as np
from helpers.support import DTYPES, TARGETS
from helpers.support import random as random_array

import tenloom
from fuzz.cases import Scheduled
from fuzz.damage import damaged_bytes, damaged_document, damaged_script
from fuzz.graphs import Graph
from tenloom import error, ir, runtime, te
from tenloom.script import from_source, tirx

DATA = Path(__file__).parents[2] / "data"
VOCABULARY = [f"T.{name}" for name in dir(tirx) if not name.startswith("_")]


@functools.cache
def _function(seed):
    return Scheduled(random.Random(seed)).function(collections.Counter())


def _use(rng, value):
    repr(value)
    assert ir.structural_equal(ir.load_json(ir.save_json(value)), value, map_free_vars=True)
    if isinstance(value, ir.Array) and all(isinstance(item, te.Tensor) for item in value):
        value = te.create_prim_func(list(value))
    if isinstance(value, tenloom.tirx.PrimFunc | tenloom.IRModule):
        tenloom.compile(value, rng.choice(TARGETS))


def parameters(rng):
    tensors = {
        f"p{i}": random_array([rng.randrange(4) for _ in range(rng.randrange(4))], dtype)
        for i, dtype in enumerate(rng.sample(DTYPES, rng.randrange(4)))
    }
    loaded = runtime.load_param_dict(damaged_bytes(rng, runtime.save_param_dict(tensors)))
    assert runtime.load_param_dict(runtime.save_param_dict(loaded)).keys() == loaded.keys()


def documents(rng):
    kind = rng.random()
    if kind < 0.2:
        text = rng.choice(sorted(DATA.glob("*.json"))).read_text()
    else:
        text = ir.save_json(
            Graph(rng, True).params if kind < 0.4 else _function(rng.randrange(300))
        )
    if rng.random() < 0.1:
        text = damaged_bytes(rng, text.encode()).decode(errors="replace")
    else:
        text = json.dumps(damaged_document(rng, json.loads(text)))
    _use(rng, ir.load_json(text))


def scripts(rng):
    if rng.random() < 0.1:
        function = ir.load_json((DATA / "count-ir-v2.json").read_text())
    else:
        function = _function(rng.randrange(300))
    _use(rng, from_source(damaged_script(rng, function.script(), VOCABULARY)))


@functools.cache
def _records(path):
    """The manifests and the plan of an exported library, as `runtime/library.h` lays them out."""
    library = ctypes.CDLL(str(path))

    def words(name, count):
        getter = getattr(library, name)
        getter.restype = ctypes.c_void_p
        return getter(), (ctypes.c_uint64 * count).from_address(getter())

    names = ["tenloom_library", *(f"tenloom_part_{i}" for i in range(9))]
    records = [ctypes.string_at(*words(n, 4)[1][2:]) for n in names if hasattr(library, n)]
    if hasattr(library, "tenloom_model"):
        address, (size,) = words("tenloom_model", 1)
        records += [ctypes.string_at(address + 8, size)] * 3
    return records


def _names_in(module):
    with contextlib.suppress(UnicodeDecodeError):
        return module._function_names()
    return []


def libraries(rng):
    """No kernel runs: a library's code must be trusted, and its records say how to call it."""
    path = rng.choice(sorted(DATA.glob("*.so")))
    record = rng.choice(_records(path))
    with tempfile.NamedTemporaryFile(suffix=".so") as copy:
        copy.write(path.read_bytes().replace(record, damaged_bytes(rng, record, True), 1))
        copy.flush()
        module = runtime.load_module(copy.name)
    for name in _names_in(module):
        with contextlib.suppress(TypeError):
            module[name](*[np.empty((0,) * 9, "uint16")] * rng.randrange(1, 4))


READERS = {reader.__name__: reader for reader in (parameters, documents, scripts, libraries)}
# These are in `model_files`, which needs packages that the GPU kit does without.
MODEL_READERS = ["networks", "gguf_files", "checkpoints", "relax_scripts"]


def check_reader(name, seed, tally):
    reader = READERS.get(name) or getattr(importlib.import_module("fuzz.model_files"), name)
    try:
        reader(random.Random(seed))
    except error.InternalError:
        raise
    except error.Error:
        tally["readers", name, False] += 1
    else:
        tally["readers", name, True] += 1
