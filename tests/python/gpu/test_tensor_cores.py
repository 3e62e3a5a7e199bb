import numpy as np
import pytest
from helpers.devices import ON_CUDA, on_device, on_gpus
from helpers.matrix_products import HALF, PRODUCTS, product
from helpers.support import assert_same, run

import tenloom


def check(case, target):
    function, inputs, wanted = case
    module = tenloom.compile(function, target)
    assert_same(run(on_device(module, target), inputs, wanted), wanted)
    return module.explain()


def target_for(arch, processors):
    """Few processors ask for large tiles, and many for small ones."""
    device = tenloom.cuda()
    if device.device_name != "Stand-in" and (
        device.compute_version != "9.0" if arch == "sm_90a" else float(device.compute_version) < 8
    ):
        pytest.skip(f"needs a GPU that runs {arch}")
    limits = f"-multi_processor_count={processors} -max_shared_memory_per_block=101376"
    return f"cuda -arch={arch} {limits}"


@ON_CUDA
@pytest.mark.parametrize("name", PRODUCTS)
def test_mma(name):
    processors = 1 if list(PRODUCTS).index(name) % 2 else 100
    assert "by mma.sync" in check(PRODUCTS[name](), target_for("sm_80", processors))


@ON_CUDA
@pytest.mark.parametrize("layout", ["ik,kj", "ik,jk", "ki,kj", "ki,jk"])
def test_wgmma(layout):
    assert "by wgmma" in check(product((120, 112, 520), HALF, layout), target_for("sm_90a", 1))


@ON_CUDA
def test_blocks_share_a_long_depth():
    assert "parts of the depth" in check(PRODUCTS["deep"](), target_for("sm_80", 100))


@ON_CUDA
def test_an_infinity_stays_in_its_row():
    function, inputs, wanted = product((33, 40, 70), HALF)
    inputs[1][:] = 1
    inputs[0][5, -1] = np.inf
    wanted[:] = inputs[0].astype("float32").sum(1, keepdims=True) + inputs[2]
    check((function, inputs, wanted), target_for("sm_80", 1))


@on_gpus
@pytest.mark.parametrize("layout", ["ik,kj", "ki,jk"])
def test_float32_never_takes_a_matrix_instruction(layout, target):
    function, inputs, wanted = product((40, 36, 52), ("float32", "float32"), layout)
    # TF32 would drop the last of these bits.
    inputs[0] *= 4097
    wanted[:] = (wanted - inputs[2]) * 4097 + inputs[2]
    assert " by " not in check((function, inputs, wanted), target).splitlines()[1]


@pytest.mark.opencl
@pytest.mark.parametrize("name", ["odd", "deep", "uint8_by_int8", "channels_last"])
def test_the_same_without_tensor_cores(name):
    check(PRODUCTS[name](), "opencl")
