"""Inputs on which a plausible formula differs from eager mode."""

import itertools
import math

import pytest
import torch
from helpers.small_networks import Function, compiled
from torch import nn
from torch.nn import functional

import tenloom

pytestmark = pytest.mark.usefixtures("fresh_torch_compiler")


def check(function, x, **tolerances):
    """Compares `torch.compile` and `from_torch` with eager mode."""
    wanted = tuple(function(x))
    model = tenloom.from_torch(torch.export.export(Function(function), (x,)))
    for got in (tuple(compiled(function)(x)), model(x)):
        torch.testing.assert_close(got, wanted, equal_nan=True, **tolerances)


def test_floats_of_16_bits_are_rounded_once():
    def function(q):
        c, rows, image = torch.zeros(1, 3, 3).half(), q[0], q.view(1, 64, 3)
        return (
            torch.baddbmm(c, q, q.mT, beta=0, alpha=0.125),
            torch.addmm(c[0] - 60000, rows, rows.T),
            torch.addmv(c[0, 0], rows, rows[0], alpha=0.125),
            functional.conv1d(image, image[..., :1], c[0, 0, :1] - 60000),
            functional.conv_transpose1d(image, image[0, :, None, :1], c[0, 0, :1] - 60000),
            (rows[0, :2] * 10).dot(torch.tensor([300, -300]).half()),
            torch.cat([rows[0, :4], 1 / rows[0, :4]]).prod(),
        )

    q = torch.full((1, 3, 64), 40.0).half()
    wanted = [12800, 42400, 12800, 42400, 42400, 0, 1]
    model = tenloom.from_torch(torch.export.export(Function(function), (q,)))
    for results in (compiled(function)(q), model(q)):
        for got, value in zip(results, wanted, strict=True):
            torch.testing.assert_close(got, torch.full_like(got, value).half())


def test_a_factor_of_zero_reads_nothing():
    def function(x):
        spoilt, plain = x
        return (
            torch.addmm(spoilt, plain, plain, beta=0),
            torch.baddbmm(spoilt[None], plain[None], plain[None], beta=0),
            torch.addmv(spoilt[0], plain, plain[0], beta=0),
            torch.addr(spoilt, plain[0], plain[1], beta=0),
        )

    check(function, torch.stack([torch.full((3, 3), math.nan), torch.randn(3, 3)]))


def test_a_dilated_transposed_convolution_keeps_a_nan_to_its_taps():
    def function(x):
        return [functional.conv_transpose1d(x, torch.ones(1, 1, 2), None, *how) for how in hows]

    hows = [(1, 0, 0, 1, 2), (3, 0, 2, 1, 1), (2, 0, 1, 1, 4)]
    x = torch.tensor([[[math.nan, 1]]])
    check(function, x)
    assert compiled(function)(x)[0].isnan().tolist() == [[[True, False, True, False]]]


@pytest.mark.parametrize(
    "finish",
    [
        lambda a: a.fill_diagonal_(0),
        lambda a: a.as_strided((2, 2), (4, 1), 9) + 0,
        lambda a: a.as_strided((3,), (1,), 0) + 0,
        lambda a: a.mul_(3).fill_diagonal_(0),
    ],
)
def test_an_updated_view_keeps_its_place_in_its_storage(finish):
    def function(a):
        a[:, 0] = -1
        return finish(a)

    ours, theirs = (torch.arange(32.0).view(8, 4) for _ in range(2))
    torch.testing.assert_close(compiled(function)(ours[2:6]), function(theirs[2:6]))
    torch.testing.assert_close(ours, theirs)


def test_integers_never_go_through_floats():
    def function(x):
        large = x * 2**54 + 1
        return (
            *(x**n for n in (9, 10, 39, 64, 1001)),
            x.int() ** 11,
            x.to(torch.uint8) ** 9,
            *(f(large) for f in (torch.floor, torch.ceil, torch.trunc, torch.round, torch.abs)),
            *(torch.div(large, 7, rounding_mode=mode) for mode in ("floor", "trunc")),
            large.clamp(-(2**54) + 1, 2**55 + 1),
            large.cumsum(0),
            x.to(torch.uint8).clamp(-1, 300),
            x.to(torch.int8).clamp(max=200),
            functional.hardtanh(x.to(torch.uint8)),
            torch.arange(0.5, 4, 1.5, dtype=torch.int64),
            torch.addmm(large[:1], large[None], x[:, None], beta=3, alpha=2**53 + 1),
            functional.pad(large, (1, 0), value=7),
            functional.hardtanh(large, -3, 2**40 + 1),
        )

    x = torch.tensor([123, -3, 2, 1, 0, -1])
    check(function, x)
    assert compiled(function)(x)[0][0] == 6443858614676334363


def test_powers_of_zeros_and_infinities():
    x = torch.tensor([-math.inf, -2, -0.0, 0, 3, math.inf, math.nan])
    check(lambda x: [x**n for n in (-2, -1, -0.5, 0, 0.5, 1.5, 3, 9, -3)], x)


def test_padding_extends_before_it_crops():
    def function(x):
        return [
            functional.pad(x, amounts, mode)
            for mode, amounts in [
                ("reflect", (-2, 3)),
                ("reflect", (3, -3)),
                ("replicate", (-4, 3)),
                ("replicate", (2, -4)),
                ("constant", (-3, 2)),
                ("circular", (-1, 2)),
            ]
        ]

    x = torch.arange(4.0)[None, None]
    check(function, x)
    assert compiled(function)(x)[0].tolist() == [[[2, 3, 2, 1, 0]]]


@pytest.mark.parametrize(
    ("shape", "layout", "modes"),
    [
        ((1, 2, 10), torch.contiguous_format, ["linear"]),
        ((1, 2, 10, 10), torch.contiguous_format, ["bilinear", "bicubic"]),
        ((1, 4, 12, 130), torch.contiguous_format, ["bilinear"]),
        ((1, 4, 12, 130), torch.channels_last, ["bilinear"]),
        ((1, 4, 10, 3, 4), torch.contiguous_format, ["trilinear"]),
        ((1, 4, 10, 3, 4), torch.channels_last_3d, ["trilinear"]),
    ],
)
def test_interpolation_picks_the_pixels_that_eager_mode_does(shape, layout, modes):
    def function(x):
        return [functional.interpolate(x, None, scale, mode) for scale, mode in cases]

    cases = list(itertools.product([1.05, 2.05, 0.7], ["nearest", "nearest-exact", *modes]))
    x = torch.randn(shape).contiguous(memory_format=layout)
    x[0, 0, 1] = math.inf
    check(function, x, atol=1e-4, rtol=0)


def test_interpolation_has_gradients_and_leaves_pytorch_as_it_was():
    def function(x):
        return functional.interpolate(x, scale_factor=1.5, mode="bilinear").square().sum()

    x = torch.randn(1, 2, 4, 6, requires_grad=True)
    before = dict(torch.ops.aten.upsample_bilinear2d.default.py_kernels)
    torch.testing.assert_close(
        torch.autograd.grad(compiled(function)(x), x), torch.autograd.grad(function(x), x)
    )
    assert torch.ops.aten.upsample_bilinear2d.default.py_kernels == before


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("learns", [False, True])
def test_a_batch_norm_of_16_bits_in_training(dtype, learns):
    ours, theirs = (nn.BatchNorm2d(3).to(dtype).requires_grad_(learns) for _ in range(2))
    x = torch.randn(4, 3, 5, 5).to(dtype)
    torch.testing.assert_close(compiled(ours)(x), theirs(x), atol=0.02, rtol=0.02)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_broadcast_view_goes_from_one_segment_to_another():
    def function(x):
        rows = (x * 2).expand(5, -1)
        return rows + (rows + 1).lgamma()

    for x in (torch.rand(3), torch.rand(4)):
        torch.testing.assert_close(compiled(function)(x), function(x))


def test_a_zero_tensor_that_has_no_memory():
    fast = compiled(lambda x: x + 1)
    for x in (torch.zeros(3), torch._efficientzerotensor(3)):
        assert fast(x).tolist() == [1, 1, 1]
