"""`topi.testing`, against PyTorch or against the operator itself. It runs on Apache TVM too."""

import numpy as np
import pytest
import torch
import tvm
import tvm.topi.testing as references
from helpers.relax_programs import IS_TENLOOM, floats, only_here
from torch.nn import functional as F
from tvm import te, topi


def assert_agree(actual, expected):
    assert np.shape(actual) == tuple(expected.shape)
    np.testing.assert_allclose(actual, np.asarray(expected), 1e-4, 1e-5)


def tensors(*arrays):
    return [torch.from_numpy(np.ascontiguousarray(array)) for array in arrays]


def computed(operator, *arrays):
    inputs = [te.placeholder(array.shape, str(array.dtype)) for array in arrays]
    output = operator(*inputs)
    result = tvm.runtime.empty([int(n) for n in output.shape], str(output.dtype))
    kernel = tvm.compile(te.create_prim_func([*inputs, output]), "llvm")
    kernel(*map(tvm.runtime.tensor, arrays), result)
    return result.numpy()


def test_convolutions():
    x, w = floats(2, 4, 5, 6, 7), floats(6, 2, 2, 3, 3)
    wanted = F.conv3d(*tensors(x, w), None, (1, 2, 1), 1, groups=2)
    assert_agree(references.conv3d_ncdhw_python(x, w, (1, 2, 1), 1, 2), wanted)
    last = references.conv3d_ndhwc_python(
        np.moveaxis(x, 1, -1), w.transpose(2, 3, 4, 1, 0), (1, 2, 1), 1, 2
    )
    assert_agree(last, wanted.movedim(1, -1))
    x, w = floats(2, 4, 9), floats(6, 2, 3)
    assert_agree(
        references.group_conv1d_ncw_python(x, w, 2, 1, 2, 2),
        F.conv1d(*tensors(x, w), None, 2, 1, 2, 2),
    )


def test_transposed_convolutions():
    x, w = floats(2, 4, 7), floats(4, 3, 3)
    assert_agree(
        references.conv1d_transpose_ncw_python(x, w, 2, 1, (1,)),
        F.conv_transpose1d(*tensors(x, w), None, 2, 1, 1),
    )
    assert_agree(
        references.group_conv1d_transpose_ncw_python(x, w, 2, 1, (0,), 2),
        F.conv_transpose1d(*tensors(x, w), None, 2, 1, 0, 2),
    )
    x, w = floats(2, 4, 5, 6), floats(4, 3, 3, 2)
    assert_agree(
        references.conv2d_transpose_nchw_python(x, w, 2, 1, (1, 0), 2),
        F.conv_transpose2d(*tensors(x, w), None, 2, 1, (1, 0), 2),
    )
    last = references.conv2d_transpose_nhwc_python(
        np.moveaxis(x, 1, -1), w.transpose(2, 3, 1, 0), "HWOI", 2, 1
    )
    assert_agree(last, F.conv_transpose2d(*tensors(x, w), None, 2, 1).movedim(1, -1))
    x, w = floats(1, 2, 3, 4, 3), floats(2, 3, 2, 3, 3)
    assert_agree(
        references.conv3d_transpose_ncdhw_python(x, w, 2, 1, (0, 1, 0)),
        F.conv_transpose3d(*tensors(x, w), None, 2, 1, (0, 1, 0)),
    )


@pytest.mark.parametrize("causal", ["none", "TopLeft", "BottomRight"])
def test_attention(causal):
    q, k, v = floats(2, 3, 4, 5), floats(2, 6, 4, 5), floats(2, 6, 4, 7)
    mask = torch.ones(3, 6).tril({"none": 6, "TopLeft": 0, "BottomRight": 3}[causal]).bool()
    wanted = F.scaled_dot_product_attention(
        *(x.transpose(1, 2) for x in tensors(q, k, v)), mask, scale=0.3
    )
    assert_agree(references.attention_python(q, k, v, None, 0.3, causal), wanted.transpose(1, 2))


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm(training):
    x, gamma, beta = floats(4, 3, 5), floats(3), floats(3, low=0)
    mean, variance = floats(3, high=0), floats(3, low=1, high=2)
    result, *moved = references.batch_norm(
        x, gamma, beta, mean, variance, 1, 1e-3, True, True, training, 0.25
    )
    assert_agree(
        result,
        F.batch_norm(*tensors(x, mean.copy(), variance.copy(), gamma, beta), training, 0.25, 1e-3),
    )
    assert_agree(moved[0], 0.75 * mean + 0.25 * x.mean((0, 2)) if training else mean)
    assert_agree(moved[1], 0.75 * variance + 0.25 * x.var((0, 2)) if training else variance)


def test_norms():
    x, gamma, beta = floats(2, 6, 3, 4), floats(3, 4), floats(3, 4, low=0)
    (t,) = tensors(x)
    assert_agree(
        references.instance_norm_python(x, gamma, beta, (2, 3)),
        F.instance_norm(t).numpy() * gamma + beta,
    )
    assert_agree(references.l2_normalize_python(x, 1e-6, 1), F.normalize(t))
    assert_agree(
        references.lrn_python(x, 3, 1, 1.5, 0.5, 0.75), F.local_response_norm(t, 3, 0.5, 0.75, 1.5)
    )


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_nll_loss(reduction):
    given = floats(3, 4, 2), np.int64([[0, 3], [1, 2], [2, 3]]), floats(4, low=0.1)
    wanted = F.nll_loss(*tensors(*given), reduction=reduction, ignore_index=1)
    assert_agree(references.nll_loss(*given, reduction, 1), wanted)


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize(
    ("kind", "counts_padding"), [("max", False), ("avg", False), ("avg", True)]
)
def test_pooling_and_its_gradient(kind, counts_padding, ceil_mode):
    x = floats(2, 3, 8, 7)
    t = torch.tensor(x, requires_grad=True)
    if kind == "max":
        wanted = F.max_pool2d(t, 3, 2, 1, ceil_mode=ceil_mode)
    else:
        wanted = F.avg_pool2d(t, 3, 2, 1, ceil_mode, counts_padding)
    pooled = references.poolnd_python(
        x, (3, 3), (2, 2), (1, 1), (1, 1), (1, 1), kind, counts_padding, ceil_mode, layout="NCHW"
    )
    assert_agree(pooled, wanted.detach())
    # Apache TVM's reference of the gradient takes the padding for zeros of the data.
    if IS_TENLOOM:
        head = floats(*pooled.shape)
        wanted.backward(*tensors(head))
        assert_agree(
            references.pool_grad_nchw(
                x, head, (3, 3), (2, 2), (1, 1, 1, 1), kind, ceil_mode, counts_padding
            ),
            t.grad,
        )


@pytest.mark.parametrize("kind", ["max", "avg"])
def test_adaptive_pooling(kind):
    x = floats(2, 7, 5, 3)
    wanted = getattr(F, f"adaptive_{kind}_pool2d")(*tensors(np.moveaxis(x, -1, 1)), (3, 2))
    assert_agree(references.adaptive_pool(x, (3, 2), kind, "NHWC"), wanted.movedim(1, -1))


@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("method", ["nearest_neighbor", "linear", "cubic"])
def test_resizing(method, coordinates):
    x = floats(1, 2, 4, 6)
    wanted = computed(
        lambda a: topi.image.resize2d(
            a, [0.0] * 4, (6, 4), "NCHW", method, coordinates, bicubic_alpha=-0.5
        ),
        x,
    )
    assert_agree(references.resize2d_python(x, (1.5, 2 / 3), "NCHW", method, coordinates), wanted)


def test_resizing_along_one_axis_and_three():
    x, volume = floats(2, 3, 5), floats(1, 2, 3, 4, 2)
    assert_agree(
        references.resize1d_python(x, (2,), "NCW", "linear", "half_pixel"),
        F.interpolate(*tensors(x), 10, mode="linear"),
    )
    assert_agree(
        references.resize3d_python(volume, (2, 2, 2), "NCDHW", "linear"),
        F.interpolate(*tensors(volume), (6, 8, 4), mode="trilinear", align_corners=True),
    )


@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
def test_grid_sampling(method, padding, aligns):
    x, grid = floats(2, 3, 4, 5), floats(2, 2, 3, 6, low=-1.6, high=1.6)
    wanted = F.grid_sample(*tensors(x, np.moveaxis(grid, 1, -1)), method, padding, aligns)
    assert_agree(references.grid_sample_python(x, grid, method, "NCHW", padding, aligns), wanted)


def test_grids_and_crops():
    theta = floats(2, 2, 3)
    assert_agree(
        references.affine_grid_python(theta, (3, 4)),
        F.affine_grid(*tensors(theta), (2, 1, 3, 4), True).movedim(-1, 1),
    )
    given = (
        floats(2, 3, 6, 7),
        np.float32([[0.1, 0.2, 0.8, 0.9], [0.3, -0.2, 1.2, 0.6]]),
        np.int32([1, 0]),
    )
    options = (3, 4), "NCHW", "bilinear", 5.0
    assert_agree(
        references.crop_and_resize_python(*given, *options),
        computed(lambda *a: topi.image.crop_and_resize(*a, *options), *given),
    )


@only_here
def test_moving_blocks():
    x = floats(4, 8, 4, 6)
    for mode in ("DCR", "CRD"):
        wanted = computed(lambda a, mode=mode: topi.nn.depth_to_space(a, 2, "NCHW", mode), x)
        assert_agree(references.depth_to_space_python(x, 2, mode), wanted)
    assert_agree(
        references.space_to_depth_python(x, 2), computed(lambda a: topi.nn.space_to_depth(a, 2), x)
    )
    for name in ("space_to_batch_nd", "batch_to_space_nd"):
        options = [2, 2], [1, 0], [1, 2]
        wanted = computed(
            lambda a, name=name, options=options: getattr(topi.nn, name)(a, *options), x
        )
        assert_agree(getattr(references, f"{name}_python")(x, *options), wanted)


def test_slices_masks_and_searches():
    x, lengths = floats(3, 2, 4), np.int32([1, 3])
    assert_agree(references.slice_axis_python(x, 2, 1, -1), x[:, :, 1:-1])
    changed = references.strided_set_python(x, -x[::2], [0], [3], [2])
    assert_agree(changed, x * np.float32([-1, 1, -1])[:, None, None])
    assert_agree(
        references.sequence_mask(x, lengths, 7, 0),
        computed(lambda a, n: topi.sequence_mask(a, n, 7, 0), x, lengths),
    )
    rows, values = np.sort(x), np.concatenate([x, -x], -1)
    for right in (False, True):
        wanted = torch.searchsorted(*tensors(rows, values), right=right)
        assert_agree(references.searchsorted_ref(rows, values, right, "int64"), wanted)


@only_here
@pytest.mark.parametrize("align", ["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT"])
def test_setting_diagonals(align):
    x, bands = floats(2, 3, 4), floats(2, 4, 3)
    wanted = computed(lambda a, d: topi.matrix_set_diag(a, d, (-1, 2), align), x, bands)
    assert_agree(references.matrix_set_diag(x, bands, (-1, 2), align), wanted)
