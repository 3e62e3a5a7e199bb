"""Values that a trace gets by way of something other than a name, an attribute or an item."""

import datetime
import itertools
import operator
import time
import types

import numpy as np
import pytest
import torch

import tenloom

ONE = np.ones(1)
SCALE = 1


@pytest.mark.parametrize(
    "draw",
    [
        lambda g: torch.rand(4),
        lambda g: torch.randn(4, generator=g),
        lambda g: torch.rand(()).item(),
        lambda g: torch.distributions.Normal(0, 1).sample([4]),
    ],
)
def test_pytorchs_random_numbers_are_drawn_at_each_call(draw):
    def three(decorator):
        torch.manual_seed(0)
        generator = torch.Generator().manual_seed(1)
        function = decorator(lambda x: x * draw(generator))
        return [function(torch.ones(4)) for _ in range(3)]

    torch.testing.assert_close(three(tenloom.jit), three(lambda f: f))


@pytest.mark.parametrize(
    "make", [lambda: iter([1, 2, 3]), lambda: (n for n in [1, 2, 3]), lambda: itertools.count(1)]
)
def test_an_iterator_moves_on(make):
    numbers = make()
    function = tenloom.jit(lambda x: x * next(numbers))
    assert [function(ONE) for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize("now", [time.time, lambda: datetime.datetime.now().timestamp()])
def test_a_clock_moves_on(now):
    function = tenloom.jit(lambda x: x * now())
    assert function(ONE) != function(ONE)


def test_a_file_is_read_again(tmp_path):
    path = tmp_path / "scale"
    function = tenloom.jit(lambda x: x * int(path.read_text()))
    for n in (1, 2):
        path.write_text(str(n))
        assert function(ONE) == n


def test_pytorchs_mode_is_checked():
    function = tenloom.jit(lambda x: x * (2 if torch.is_grad_enabled() else 3))
    assert function(torch.ones(1)) == 2
    with torch.no_grad():
        assert function(torch.ones(1)) == 3


def test_values_behind_other_objects_are_checked(monkeypatch):
    table, other, holder = {"a": 1}, {"a": 1}, types.SimpleNamespace(a=1)
    get, values = table.get, other.values()

    def scaled(x, k=1):
        return x * k

    class Base:
        def scale(self):
            return 1

    class Derived(Base):
        def scale(self):
            return super().scale()

    derived = Derived()
    functions = [
        tenloom.jit(lambda x: x * get("a")),
        tenloom.jit(lambda x: x * sum(values)),
        tenloom.jit(lambda x: x * operator.attrgetter("a")(holder)),
        tenloom.jit(lambda x: x * int("{0.a}".format(holder))),  # noqa: UP030, UP032
        tenloom.jit(lambda x: x * globals()["SCALE"]),
        tenloom.jit(lambda x: scaled(x)),
        tenloom.jit(lambda x: x * derived.scale()),
    ]
    assert [f(ONE).item() for f in functions] == [1] * len(functions)
    table["a"] = other["a"] = holder.a = 2
    monkeypatch.setitem(globals(), "SCALE", 2)
    scaled.__defaults__, Base.scale = (2,), lambda self: 2
    assert [f(ONE).item() for f in functions] == [2] * len(functions)


def test_an_attribute_named_dtype_is_guarded():
    settings = types.SimpleNamespace(dtype="float32")

    @tenloom.jit
    def converted(x):
        return x.astype(settings.dtype)

    for settings.dtype in ("float32", "int16"):
        assert converted(np.ones(3)).dtype == settings.dtype
