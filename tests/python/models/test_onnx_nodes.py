"""ONNX's own backend tests, for every case that is made of operators that Tenloom claims."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import tenloom
from tenloom._models.graph import NotConstant
from tenloom._models.onnx.importer import CONVERTERS

# The standard defines these by others.
COMPOSITES = """Attention CenterCropPad HardSwish RMSNormalization RotaryEmbedding Softsign Swish
    ThresholdedRelu"""
CLAIMED = {*CONVERTERS, *COMPOSITES.split()}
# Cases that must be refused, by a part of their names.
REFUSED = """antialias tf_crop_and_resize not_larger not_smaller half_pixel_symmetric with_argmax
    scatternd_add scatternd_m scatternd_batched_token_add
    downsample_scales_linear_align_corners downsample_scales_cubic_align_corners"""
RANDOM = {f"test_training_dropout{kind}" for kind in ("", "_mask", "_default", "_default_mask")}
# It counts the taps beyond the padding, which ONNX Runtime and PyTorch do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
DTYPES = {"bfloat16", "float16", "float32", "float64", "bool"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_claimed(case):
    values = [as_array(value) for side in case.data_sets[0] for value in side]
    return (
        "_expanded" not in case.name
        and case.name != DISPUTED
        and {node.op_type for node in case.model.graph.node} <= CLAIMED
        and all(isinstance(x, np.ndarray | np.generic) and x.dtype.name in DTYPES for x in values)
    )


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = {case.name: case for case in collect_testcases(None) if is_claimed(case)}


def outputs_of(model, inputs):
    constants = {}
    while True:
        try:
            compiled = tenloom.from_onnx(model, constants=constants)
            break
        except NotConstant as cause:
            constants[cause.name] = inputs.pop(cause.name)
    results = compiled(**inputs)
    return results if isinstance(results, tuple) else [results]


def test_each_claimed_operator_has_a_case():
    assert {node.op_type for case in CASES.values() for node in case.model.graph.node} == CLAIMED


@pytest.mark.parametrize("name", CASES)
def test_node(name):
    case = CASES[name]
    for given, expected in case.data_sets:
        inputs = {
            entry.name: np.asarray(as_array(value))
            for entry, value in zip(case.model.graph.input, given, strict=True)
        }
        if name in RANDOM or any(part in name for part in REFUSED.split()):
            with pytest.raises(NotImplementedError, match="not supported"):
                outputs_of(case.model, inputs)
            continue
        for got, wanted in zip(
            outputs_of(case.model, inputs), map(as_array, expected), strict=True
        ):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if got.dtype.kind in "biu":
                np.testing.assert_array_equal(got, wanted)
                continue
            Runner.assert_similar_outputs([wanted], [got], case.rtol, case.atol)
