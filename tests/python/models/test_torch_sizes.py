"""Sizes that vary from call to call."""

import io
import math

import pytest
import torch
from helpers.small_networks import Function, assert_near, compiled
from torch.export import Dim, export
from torch.nn import functional

import tenloom


def exported(function, x, saved=False, **options):
    sizes = [dict.fromkeys(range(x.ndim), Dim.AUTO)]
    program = export(Function(function), (x,), dynamic_shapes=sizes, **options)
    if saved:
        torch.export.save(program, file := io.BytesIO())
        program = torch.export.load(io.BytesIO(file.getvalue()))
    return tenloom.from_torch(program)


def test_products_of_sizes_have_64_bits():
    def function(x):
        c, h, w = x.shape
        count = 4 * c**2 * (h * w) ** 2
        return x.sum() / count, torch.full((2,), count), torch.arange(3) * count, x.long() < count

    fast, model = compiled(function), exported(function, torch.ones(2, 5, 6))
    for x in (torch.ones(2, 5, 6), torch.ones(3, 100, 120)):
        torch.testing.assert_close(fast(x), function(x), atol=0, rtol=1e-6)
        torch.testing.assert_close(model(x), function(x), atol=0, rtol=1e-6)


def test_a_size_may_need_64_bits():
    def function(x):
        return x.long().sum() + x.shape[0]

    fast = compiled(function)
    for rows in (5, 7, 2**31 + 5):
        assert fast(torch.empty(rows, 0)) == rows


def test_a_size_may_pass_through_more_than_64_bits():
    fast = compiled(lambda x: x * (x.shape[0] ** 22 % 7), dynamic=True)
    assert [fast(torch.ones(n))[0] for n in (5, 8, 9)] == [n**22 % 7 for n in (5, 8, 9)]


def padded_mean(x):
    rest = x.shape[0] % 4
    return (functional.pad(x, (0, 4 - rest)) if rest else x).mean()


@pytest.mark.parametrize("options", [{}, {"saved": True}, {"strict": True, "saved": True}])
def test_a_program_keeps_its_guards(options):
    model = exported(padded_mean, torch.ones(6), **options)
    assert model(torch.ones(7)) == 7 / 8
    with pytest.raises(ValueError, match=r"exported for .*% 4"):
        model(torch.ones(4))


def test_a_model_is_the_exported_program_and_not_its_module():
    program = export(
        Function(lambda x: x - 1 if x.shape[0] == 1 else x + 1),
        (torch.ones(3),),
        dynamic_shapes=[{0: Dim.AUTO}],
    )
    x = torch.ones(1)
    assert tenloom.from_torch(program)(x) == program.module()(x) == 2


@pytest.mark.parametrize(
    "condition",
    [
        lambda h, w: h < w,
        lambda h, w: (h - w < -1) & (w**2 > 30),
        lambda h, w: h * w % 3 == 0,
        lambda h, w: w / h > 1.2,
        lambda h, w: math.ceil(w / 4) == 2,
        lambda h, w: torch.sym_max(h, w) // 2 != 4,
    ],
)
def test_a_guard_refuses_just_the_calls_of_the_other_branch(condition):
    model = exported(lambda x: x + 1 if condition(*x.shape) else x - 1, torch.ones(4, 6), True)
    for shape in [(2, 6), (3, 5), (5, 5), (8, 2), (2, 9), (4, 8)]:
        if condition(*shape):
            assert model(torch.ones(shape)).eq(2).all()
        else:
            with pytest.raises(ValueError, match="exported for"):
                model(torch.ones(shape))


def test_guards_find_nested_and_named_inputs():
    class Nested(torch.nn.Module):
        def forward(self, *parts, table):
            a, b = parts[1][0], table["b"]
            return a.sum() + parts[0] if a.shape[0] > b.shape[0] else b.sum()

    def inputs(a, b):
        return (torch.ones(()), [torch.ones(a)]), {"table": {"b": torch.ones(b)}}

    sizes = {"parts": (None, [{0: Dim.AUTO}]), "table": {"b": {0: Dim.AUTO}}}
    model = tenloom.from_torch(export(Nested(), *inputs(5, 3), dynamic_shapes=sizes))
    assert model(torch.ones(()), torch.ones(9), torch.ones(8)) == 10
    with pytest.raises(ValueError, match="exported for"):
        model(torch.ones(()), torch.ones(8), torch.ones(9))


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lambda x: x.squeeze().sum(0), 1),
        (lambda x: x.squeeze(0).softmax(0), 1),
        (lambda x: torch.ones_like(x[:2]).sum(), 1),
        (lambda x: x[1:].sum(0), 0),
    ],
)
def test_a_size_that_would_change_the_shapes_is_refused(function, rows):
    model = exported(function, torch.ones(3, 4))
    assert_near(model(torch.ones(5, 2)), function(torch.ones(5, 2)))
    with pytest.raises(ValueError, match=f"other shapes where .* is {rows}"):
        model(torch.ones(rows, 2))


def test_other_programs_take_sizes_of_0_and_1():
    model = exported(lambda x: x.unsqueeze(0).squeeze(0).sum(0), torch.ones(3, 4))
    for x in (torch.ones(1, 2), torch.ones(0, 2), torch.ones(1, 1)):
        assert_near(model(x), x.sum(0))


@pytest.mark.parametrize(
    "function",
    [lambda x: x.reshape(-1, x.shape[1] // 2).sum(0), lambda x: torch.mul(*x.chunk(2, -1))],
)
def test_a_guard_may_divide_by_a_size(function):
    model, x = exported(function, torch.rand(4, 6)), torch.rand(5, 8)
    assert_near(model(x), function(x))
