"""Operators and scalar functions of today's TVM, against NumPy. They run on Apache TVM too."""

import numpy as np
import pytest
import tvm
from helpers.relax_programs import floats, only_here
from tvm import relax, te, topi
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


def computed(formula, *arrays):
    inputs = [te.placeholder(x.shape, str(x.dtype), f"x{i}") for i, x in enumerate(arrays)]
    result = formula(*inputs)
    out = tvm.runtime.empty([int(n) for n in result.shape], str(result.dtype))
    kernel = tvm.compile(te.create_prim_func([*inputs, result]), "llvm")
    kernel(*map(tvm.runtime.tensor, arrays), out)
    return out.numpy()


def called(function, *arrays):
    tensors = list(map(tvm.runtime.tensor, arrays))
    tvm.compile(function, "llvm")(*tensors)
    return tensors[-1].numpy()


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ij,ij->", [(1, 3), (2, 1)]),
        ("ij,jk,kl->il", [(2, 3), (1, 1), (4, 2)]),
    ],
)
def test_einsum_broadcasts_an_axis_that_it_sums(subscripts, shapes):
    arrays = [floats(*shape) for shape in shapes]
    result = computed(lambda *x: topi.einsum(subscripts, *x), *arrays)
    np.testing.assert_allclose(result, np.einsum(subscripts, *arrays), atol=1e-5)


def test_the_nearest_pixel_at_a_tie_is_the_even_one():
    @I.ir_module
    class Resize:
        @R.function
        def main(x: R.Tensor((1, 1, 4, 2), "float32")):
            return R.image.resize2d(
                x, (7, 2), method="nearest_neighbor", coordinate_transformation_mode="align_corners"
            )

    x = np.arange(4, dtype="float32").repeat(2).reshape(1, 1, 4, 2)
    main = relax.VirtualMachine(tvm.compile(Resize, "llvm"), tvm.cpu())["main"]
    result = main(tvm.runtime.tensor(x)).numpy()
    np.testing.assert_array_equal(result[0, 0, :, 0], np.round(np.linspace(0, 3, 7)))


def test_a_legalized_product_is_scheduled_by_the_name_of_its_block():
    @I.ir_module
    class Square:
        @R.function
        def main(x: R.Tensor((8, 8), "float32")):
            return R.matmul(x, x)

    schedule = tvm.s_tir.Schedule(relax.transform.LegalizeOps()(Square))
    schedule.work_on("matmul")
    i, j, k = schedule.get_loops(schedule.get_sblock("matmul"))
    schedule.reorder(i, k, j)
    main = relax.VirtualMachine(tvm.compile(schedule.mod, "llvm"), tvm.cpu())["main"]
    x = floats(8, 8)
    np.testing.assert_allclose(main(tvm.runtime.tensor(x)).numpy(), x @ x, atol=1e-5)


@pytest.mark.parametrize("indexing", ["ij", "xy"])
def test_meshgrid(indexing):
    x, y = floats(2), floats(3)
    result = computed(lambda *v: topi.stack(list(topi.meshgrid(v, indexing)), 0), x, y)
    np.testing.assert_array_equal(result, np.meshgrid(x, y, indexing=indexing))


def test_sliding_window():
    x = floats(2, 4, 7)
    result = computed(lambda a: topi.sliding_window(a, 1, [2, 3], [1, 2]), x)
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3), (1, 2))
    np.testing.assert_array_equal(result, windows[:, :, ::2])


def test_slice_scatter():
    x, rows = floats(2, 7), floats(2, 3)
    result = computed(lambda a, b: topi.slice_scatter(a, b, 1, 6, 2, 1)[0], x, rows)
    x[:, 1:6:2] = rows
    np.testing.assert_array_equal(result, x)


def test_reading_and_adding_at_subscripts():
    x, places, values = floats(4, 2), np.int64([1, 3, 1]), floats(3, 2)
    taken = computed(lambda a, i: topi.index_tensor(a, [i]), x, places)
    np.testing.assert_array_equal(taken, x[places])
    x, values = x[:, 0].copy(), values[:, 0].copy()
    result = computed(lambda a, i, v: topi.index_put(a, (i,), v, True), x, places, values)
    np.add.at(x, places, values)
    np.testing.assert_allclose(result, x, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_padding_from_the_data(name, mode):
    x, pad = floats(3, 4), getattr(topi.nn, f"{name}_pad")
    result = computed(lambda a: pad(a, [0, 2], [1, 3]), x)
    np.testing.assert_array_equal(result, np.pad(x, [(0, 1), (2, 3)], mode))


def test_upsampling_a_volume():
    x = floats(1, 2, 2, 3, 2)
    result = computed(
        lambda a: topi.nn.upsampling3d(a, 2, 1, 3, coordinate_transformation_mode="asymmetric"), x
    )
    np.testing.assert_array_equal(result, x.repeat(2, 2).repeat(3, 4))


def test_a_transposed_convolution_in_groups():
    x, w = floats(1, 2, 5), floats(2, 1, 3)
    result = computed(
        lambda a, b: topi.nn.group_conv1d_transpose_ncw(a, b, 1, 0, "float32", 0, 2), x, w
    )
    expected = [np.convolve(x[0, c], w[c, 0]) for c in range(2)]
    np.testing.assert_allclose(result[0], expected, atol=1e-5)


def test_the_helpers_of_layers():
    assert topi.nn.get_pad_tuple1d("SAME", (4,)) == (2, 1)
    assert topi.nn.get_pad_tuple3d((1, 2, 3), (3, 3, 3)) == (1, 2, 3, 1, 2, 3)
    assert topi.nn.get_const_tuple(te.placeholder((2, 3)).shape) == (2, 3)


def test_logaddexp():
    x, y = floats(5), floats(2, 5)[1]
    result = computed(lambda a, b: te.compute((5,), lambda i: te.logaddexp(a[i], b[i])), x, y)
    np.testing.assert_allclose(result, np.logaddexp(x, y), atol=1e-6)


@pytest.mark.parametrize("dtype", ["int32", "uint32", pytest.param("int64", marks=only_here)])
def test_leading_zeros(dtype):
    x, bits = np.array([1, 2, 255, 2**30, -1, -7]).astype(dtype), np.iinfo(dtype).bits
    result = computed(lambda a: te.compute(a.shape, lambda i: tvm.tirx.clz(a[i])), x)
    assert result.tolist() == [bits - (n % 2**bits).bit_length() for n in x.tolist()]


def test_the_short_names_of_script():
    @T.prim_func(s_tir=True)
    def function(A: T.Buffer((4,), "float32")):
        for i in range(4):
            before = T.bind(A[i])
            A[i] = T.f32(2)
            A[i] = T.fma(T.fabs(before), A[i], before)

    x = floats(4)
    np.testing.assert_allclose(called(function, x), 2 * abs(x) + x, atol=1e-6)


def test_the_halves_of_a_vector():
    @T.prim_func(s_tir=True)
    def swap(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
        whole = A[T.Ramp(0, 1, 8)]
        B[T.Ramp(0, 1, 8)] = T.vectorcombine(
            "float32x8", T.vectorhigh("float32x4", whole), T.vectorlow("float32x4", whole)
        )

    x = floats(8)
    np.testing.assert_array_equal(called(swap, x, 0 * x), np.roll(x, 4))


@only_here
def test_a_primfunc_as_a_stage():
    @T.prim_func(s_tir=True)
    def double(a: T.handle, b: T.handle):
        n = T.int32()
        A, B = T.match_buffer(a, (n,)), T.match_buffer(b, (n,))
        for i in range(n):
            with T.sblock("B"):
                vi = T.axis.remap("S", [i])
                B[vi] = A[vi] * T.float32(2)

    def twice(a):
        return te.extern_primfunc([topi.exp(te.extern_primfunc([a], double))], double)

    x = floats(4)
    np.testing.assert_allclose(computed(twice, x), 2 * np.exp(2 * x), rtol=1e-5)
    with pytest.raises(TypeError, match="dtypes"):
        te.extern_primfunc([te.placeholder((4,), "int32")], double)


def test_the_codes_of_dtypes():
    for name in ("int", "uint", "float"):
        assert tvm.DataType(f"{name}32").type_code == tvm.DataTypeCode[name.upper()]
    assert tvm.DataType("bool").type_code == tvm.DataTypeCode.BOOL


def test_a_device_that_is_not_here():
    assert not tvm.hexagon(0).exist
