"""A jitted function is traced again when a Python value that it read has changed, and only then."""

import collections
import contextvars
import copy
import dataclasses
import enum
import functools
import gc
import operator
import os
import random
import sys
import threading
import types

import numpy as np
import pytest
import torch
from helpers.jitted import counted

import tenloom
from tenloom import te

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

X = np.ones(2)
SCALE = 1
TRACES = 0
NAMESPACES = [types.SimpleNamespace(value=value) for value in (1, 2, 3)]


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def get_value(self):
        return self.value

    @property
    def doubled(self):
        return 2 * self.value


@dataclasses.dataclass
class Settings:
    value: float = 1
    step: int = 0


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: float
    inner: object = None
    hidden: float = dataclasses.field(default=1, compare=False)


def read_scale():
    return SCALE


def set_scale(value):
    global SCALE
    SCALE = value


def attribute(read, make=Box):
    box = make()
    return lambda: read(box), functools.partial(setattr, box, "value")


def item(read, holder, key):
    return lambda: read(holder), functools.partial(operator.setitem, holder, key)


def cell(wrap=lambda read: read):
    value = 1

    def change(new):
        nonlocal value
        value = new

    return wrap(lambda: value), change


def cell_of_a_call():
    value = 1

    class Callable:
        def __call__(self):
            return value

    def change(new):
        nonlocal value
        value = new

    return Callable(), change


def class_attribute(read):
    kind = type("Kind", (), {"value": 1})
    instance = kind()
    return lambda: read(kind, instance), functools.partial(setattr, kind, "value")


def nested(read, wrap):
    box = Box()
    outer = wrap(box)
    return lambda: read(outer), functools.partial(setattr, box, "value")


def growing(read, collection, add):
    def change(value):
        collection.clear()
        for i in range(value):
            getattr(collection, add)(i)

    return lambda: read(collection), change


def replaced_method():
    box = Box()
    return lambda: box.get_value(), lambda value: setattr(box, "get_value", lambda: value)


def sometimes_absent():
    box = Box()
    return (
        lambda: getattr(box, "value", 1),
        lambda value: vars(box).clear() if value == 1 else setattr(box, "value", value),
    )


def imported():
    def read():
        from jit_options import value

        return value

    return read, functools.partial(setattr, sys.modules["jit_options"], "value")


def context_variable():
    variable = contextvars.ContextVar("variable")
    return lambda: variable.get(), variable.set


def enum_member():
    modes, box = enum.Enum("Mode", "A B C"), Box()
    return (
        lambda: 1 if box.mode is modes.A else box.mode.value,
        lambda value: setattr(box, "mode", modes(value)),
    )


def matched(box):
    match box:
        case Box(value=value):
            return value


def jitted_callee():
    read, change = cell()
    inner = tenloom.jit(lambda x: x * read())
    return lambda: inner(te.const(1)).value, change


def in_module(inner):
    layer = torch.nn.Module()
    layer.parts = torch.nn.ModuleList([inner])
    return layer


def cached(box):
    getter = functools.cache(lambda: box)
    getter()
    return getter


def submodule():
    inner = torch.nn.Module()
    outer = in_module(inner)
    return lambda: sum(part.value for part in outer.parts), functools.partial(
        setattr, inner, "value"
    )


# Each makes a function that reads a value, and one that sets that to 1, 2 or 3.
STATES = {
    "global": lambda: (lambda: SCALE, set_scale),
    "global of a callee": lambda: (lambda: read_scale(), set_scale),
    "import": imported,
    "cell": cell,
    "cell in a partial": lambda: cell(functools.partial),
    "cell of a __call__": cell_of_a_call,
    "attribute": lambda: attribute(lambda box: box.value),
    "method": lambda: attribute(lambda box: box.get_value()),
    "property": lambda: attribute(lambda box: box.doubled),
    "getattr": lambda: attribute(lambda box: getattr(box, "VALUE".lower())),
    "attrgetter": lambda: attribute(operator.attrgetter("value")),
    "vars": lambda: attribute(lambda box: vars(box)["value"]),
    "asdict": lambda: attribute(lambda box: dataclasses.asdict(box)["value"], Settings),
    "replace": lambda: attribute(lambda box: dataclasses.replace(box, step=1).value, Settings),
    "copy": lambda: attribute(lambda box: copy.copy(box).value),
    "deep copy": lambda: nested(lambda x: copy.deepcopy(x).inner.value, lambda b: Box(inner=b)),
    "pattern": lambda: attribute(matched),
    "jitted callee": jitted_callee,
    "slot": lambda: attribute(lambda box: box.value, type("Slotted", (), {"__slots__": ["value"]})),
    "module": lambda: attribute(lambda module: module.value, lambda: types.ModuleType("options")),
    "namespace": lambda: attribute(lambda box: box.value, types.SimpleNamespace),
    "namespaces compared": lambda: attribute(
        lambda box: 1 + (box != NAMESPACES[0]) + (box == NAMESPACES[2]), types.SimpleNamespace
    ),
    "thread local": lambda: attribute(lambda box: box.value, threading.local),
    "absent attribute": sometimes_absent,
    "replaced method": replaced_method,
    "class": lambda: class_attribute(lambda kind, instance: kind.value),
    "class of an instance": lambda: class_attribute(lambda kind, instance: instance.value),
    "class of a new instance": lambda: class_attribute(lambda kind, instance: kind().value),
    "attribute of an item": lambda: nested(lambda x: x[len(x) - 1].value, lambda box: [box]),
    "loop": lambda: nested(lambda x: sum(b.value for b in x.values()), lambda box: {"a": box}),
    "default": lambda: nested(lambda f: f(), lambda box: lambda box=box: box.value),
    "cached getter": lambda: nested(lambda getter: getter().value, cached),
    "submodule": submodule,
    "dict": lambda: item(lambda d: d["a"], {}, "a"),
    "dict.get": lambda: item(lambda d: d.get("a", 5), {}, "a"),
    "keywords": lambda: item(lambda d: (lambda a: a)(**d), {}, "a"),
    "UserDict": lambda: item(lambda d: d["a"], collections.UserDict(), "a"),
    "list": lambda: item(lambda items: items[-1], [0, 0], 1),
    "slice": lambda: item(lambda items: sum(items[1:]), [0, 0], 1),
    "unpacked": lambda: item(lambda items: max(*items), [0, 0], 1),
    "array": lambda: item(lambda values: values[1], np.zeros(2), 1),
    "tensor": lambda: item(lambda values: values.item(), torch.zeros(1), 0),
    "length": lambda: growing(len, [], "append"),
    "member": lambda: growing(lambda s: (1 in s) + (2 in s), set(), "add"),
    "enum": enum_member,
    "context variable": context_variable,
    "environment": lambda: (
        lambda: int(os.getenv("TENLOOM_TEST_SCALE")),
        lambda value: os.environ.update(TENLOOM_TEST_SCALE=str(value)),
    ),
}


@pytest.mark.parametrize("name", STATES)
def test_a_change_is_seen(name, monkeypatch):
    monkeypatch.setenv("TENLOOM_TEST_SCALE", "1")
    monkeypatch.setitem(sys.modules, "jit_options", types.ModuleType("jit_options"))
    read, change = STATES[name]()
    function, traces = counted(lambda x: te.compute(x.shape, lambda i: x[i] * read()))
    for value in (1, 2, 3, 1):
        change(value)
        assert function(X)[0] == read()
        count = len(traces)
        assert function(X)[0] == read()
        assert len(traces) == count


def test_what_the_garbage_collector_calls_is_not_read():
    times = [0.0]

    def note(phase, details):
        times[0] += len(phase)

    function, traces = counted(lambda x: (gc.collect(0), x + 1)[1])
    gc.callbacks.append(note)
    try:
        for _ in range(3):
            function(X)
    finally:
        gc.callbacks.remove(note)
    assert (len(traces), times[0] > 0) == (1, True)


def test_each_state_is_traced_once():
    class Layer:
        training, traces, step = True, 0, 0

        @tenloom.jit
        def apply(self, x):
            self.traces += 1
            return x * 2 if self.training else x

    layer = Layer()
    for step in range(6):
        layer.training, layer.step = step % 2 == 0, step
        assert layer.apply(X)[0] == 1 + layer.training
    assert layer.traces == 2


def test_what_a_trace_only_writes_or_never_reads_may_change():
    options, log, counts, box, count = {"scale": 2.5}, [], {"traces": 0}, Box(), 0
    layer = in_module(torch.nn.Linear(3, 2))

    def scale_in(options):
        return options["scale"] * options.get("more", 1)

    @tenloom.jit
    def function(x):
        global TRACES
        nonlocal count
        TRACES += 1
        count = count + 1
        counts["traces"] += 1
        log.append(x.ndim)
        box.rank = x.ndim
        return x * scale_in(options) * box.rank * layer.parts[0].weight.size(1)

    for step in range(6):
        options.update(step=step, scale=5 / 2)
        layer.step = step
        layer.parts[0].reset_parameters()
        x = np.ones((2,) * (1 + step % 2))
        assert (function(x) == 7.5 * x.ndim).all()
    assert (log, counts, count) == ([1, 2], {"traces": 2}, 2)


def test_equal_values_that_a_formula_tells_apart():
    box = Box()
    function = tenloom.jit(lambda x: te.copysign(1.0, box.value) * x + isinstance(box.value, int))
    for box.value, expected in [(0.0, 1), (-0.0, -1), (0, 2)]:
        assert function(X)[0] == expected


@pytest.mark.parametrize("make", [Settings, lambda: Box(value=1)])
def test_a_field_of_an_argument(make):
    function, settings = tenloom.jit(lambda x, settings: x * settings.value), make()
    for value in (1, 1, 2, 2, 1):
        settings.value = value
        assert function(X, settings)[0] == value
        assert function(X, make())[0] == 1


def test_equal_arguments_share_a_trace_if_their_fields_agree():
    function, traces = counted(lambda x, f: x * f.value * f.inner.value * f.inner.hidden)
    for hidden in (1, 1, 1, 5, 5):
        assert function(X, Frozen(2, Frozen(3, hidden=hidden)))[0] == 6 * hidden
    assert len(traces) == 2


def test_a_function_that_changes_what_it_reads_runs_each_time():
    box = Box(step=0)

    @tenloom.jit
    def function(x):
        box.step += 1
        return x * box.step

    assert [function(np.ones(n))[0] for n in (2, 2, 3, 4, 5)] == [1, 2, 3, 4, 5]
    with pytest.raises(Exception, match="changes Python values that it reads"):
        torch.compile(lambda x: function(x), backend="aot_eager")(torch.ones(2))


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_random_numbers_are_drawn_each_time(make):
    rng, twin = make(0), make(0)
    function = tenloom.jit(lambda x: x * rng.random())
    assert [function(X)[0] for _ in range(3)] == [twin.random() for _ in range(3)]


def test_another_trace_function_keeps_its_events():
    lines, before = [], sys.gettrace()

    def formula(x):
        return x * SCALE

    def watch(frame, event, value):
        if frame.f_code.co_name == "formula" and frame.f_globals is globals():
            lines.append(event)
            return watch
        return None

    sys.settrace(watch)
    try:
        tenloom.jit(formula)(X)
        assert sys.gettrace() is watch
    finally:
        sys.settrace(before)
    assert lines == ["call", "line", "return"]


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("name", ["global", "cell", "submodule", "dict"])
def test_torch_compile_sees_a_change(name, backend):
    torch.compiler.reset()
    read, change = STATES[name]()
    function = tenloom.jit(lambda x: x * read())
    compiled = torch.compile(lambda x: function(x) + 1, fullgraph=True, backend=backend)
    for value in (1, 2):
        change(value)
        assert compiled(torch.ones(1)) == value + 1
    change(1)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert compiled(torch.ones(1)) == 2


def assigning(name):
    box, options = Box(value=1), {"value": 1}
    return {
        "attribute": (lambda: box.value, lambda value: setattr(box, "value", value)),
        "dict": (lambda: options["value"], lambda value: options.update(value=value)),
        "global": (read_scale, set_scale),
        "cell": cell(),
    }[name]


@pytest.mark.parametrize("name", ["attribute", "dict", "global", "cell"])
def test_compiled_code_may_assign_what_the_function_reads(name):
    torch.compiler.reset()
    read, change = assigning(name)
    function = tenloom.jit(lambda x: x * read())

    def model(x):
        change(2)
        y = function(x)
        change(3)
        return y + function(x)

    change(1)
    compiled = torch.compile(model, backend="aot_eager")
    assert [compiled(torch.ones(1)).item() for _ in range(2)] == [5, 5]
