"""ONNX's own backend tests, for every case that is made of operators that Tenloom claims."""

import numpy as np
import pytest
from onnx_nodes import as_array, cases, check

from tenloom._models.onnx.formats import FORMATS
from tenloom._models.onnx.importer import CONVERTERS

# The standard defines these by others.
COMPOSITES = """AffineGrid Attention BlackmanWindow CenterCropPad HammingWindow HannWindow HardSwish
    RMSNormalization RotaryEmbedding Softsign Swish ThresholdedRelu"""
CLAIMED = {*CONVERTERS, *COMPOSITES.split()}
# They have no case of their own, and `test_onnx_control.py` looks at their distributions.
DRAWN = {"Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
# The first version of Scan has a batch axis and lengths.
REFUSED = {"test_scan_sum"}
DTYPES = {"bfloat16", "float16", "float32", "float64", "bool", *FORMATS} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def is_claimed(case):
    graph = case.model.graph
    return (
        "_expanded" not in case.name
        and {node.op_type for node in graph.node} <= CLAIMED
        and all(entry.type.HasField("tensor_type") for entry in [*graph.input, *graph.output])
        and all(as_array(x).dtype.name in DTYPES for side in case.data_sets[0] for x in side)
    )


CASES = {name: case for name, case in cases().items() if is_claimed(case)}


def test_each_claimed_operator_has_a_case():
    tested = {node.op_type for case in CASES.values() for node in case.model.graph.node}
    assert tested | DRAWN == CLAIMED


@pytest.mark.parametrize("name", CASES)
def test_node(name):
    with pytest.raises(NotImplementedError) if name in REFUSED else np.errstate():
        check(name)
