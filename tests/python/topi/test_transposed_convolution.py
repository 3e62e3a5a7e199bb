import itertools

import numpy as np
import pytest
from helpers.support import build, random, run

from tenloom import te, topi


def scattered(x, w, stride, padding, extra, dilation):
    """The definition: each pixel times each tap is added where it falls."""
    sizes = [
        (n - 1) * stride + (k - 1) * dilation + 1 + extra
        for n, k in zip(x.shape[2:], w.shape[2:], strict=True)
    ]
    out = np.zeros((len(x), w.shape[1], *sizes))
    for i, j, r, s in itertools.product(*map(range, (*x.shape[2:], *w.shape[2:]))):
        terms = x[:, :, None, i, j] * w[:, :, r, s]
        out[:, :, i * stride + r * dilation, j * stride + s * dilation] += terms.sum(1)
    return out[:, :, padding : sizes[0] - padding, padding : sizes[1] - padding].astype("float32")


@pytest.mark.parametrize(
    ("stride", "padding", "extra", "dilation"),
    [(1, 0, 0, 2), (2, 1, 1, 1), (4, 0, 2, 1), (3, 2, 1, 2), (4, 1, 0, 6), (2, 0, 1, 2)],
)
@pytest.mark.parametrize("case", ["pixels", "weights", "any window"])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_an_output_depends_only_on_what_falls_on_it(stride, padding, extra, dilation, case):
    x, w = random((2, 3, 5, 6)), random((3, 2, 3, 2), seed=1)
    if case == "weights":
        w[2, 1, 0, 1], w[0, 0, 2, 0] = np.inf, np.nan
    else:
        x[0, 1, 2, 3], x[1, 0, 0, 0] = np.nan, -np.inf
    data = te.placeholder(x.shape)
    kernel = te.placeholder((3, 2, te.var("k") if case == "any window" else 3, 2))
    out = topi.nn.conv2d_transpose_nchw(data, kernel, stride, padding, None, extra, 1, dilation)
    wanted = scattered(x, w, stride, padding, extra, dilation)
    np.testing.assert_allclose(run(build(data, kernel, out), [x, w], wanted), wanted, atol=1e-5)
