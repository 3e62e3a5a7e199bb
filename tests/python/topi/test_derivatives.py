"""`gradcheck` on each operator, and the same gradients with symbolic sizes."""

import numpy as np
import pytest
from helpers.gradients import check_symbolic, check_with_torch
from helpers.operator_cases import (
    CASES,
    OF_FLOATS,
    OF_POSITIVES,
    ONE,
    UNARY,
    X,
    arrays_for,
    placeholders_for,
)
from helpers.support import random

import tenloom
from tenloom import topi

# Their results are not floats, or do not come from floats.
DISCRETE = {
    *("greater", "less", "equal", "not_equal", "greater_equal", "less_equal", "logical_not"),
    *("isnan", "isinf", "isfinite", "cast", "reinterpret", "argmax of NaN", "last argmin"),
    *("arange", "shape", "one_hot", "dense of int8"),
}
OPERATORS = {
    **{name: (operator, shapes) for name, (operator, _, shapes) in CASES.items()},
    **{name: (getattr(topi, name), [(4, ONE, 5), (3, ONE)]) for name in OF_FLOATS},
    **{name: (getattr(topi, name), [X]) for name in UNARY},
    **{name: (getattr(topi, name), [random(X) + 2.5]) for name in OF_POSITIVES},
    **{
        f"{name} {axis}": (lambda x, name=name, axis=axis: getattr(topi, name)(x, axis), [X])
        for name in ("sum", "max", "min", "prod")
        for axis in (None, 1, (0, 2))
    },
    # In the table, these round to float32.
    "operators": (lambda a, b: -(2 * a + b) / b, [X, (5,)]),
    "cumsum": (lambda a: [topi.cumsum(a, 1), topi.cumsum(a), topi.cumsum(a, -1, None, True)], [X]),
    "cumprod with zeros": (lambda a: topi.cumprod(a, 1), [np.round(random(X) * 2)]),
    "prod with zeros": (lambda a: topi.prod(a, 1), [np.round(random(X) * 2)]),
}


@pytest.mark.parametrize("name", [name for name in OPERATORS if name not in DISCRETE])
def test_gradcheck(name):
    operator, shapes = OPERATORS[name]
    arrays = [x.astype("float64") if x.dtype.kind == "f" else x for x in arrays_for(shapes)]

    def outputs(*inputs):
        results = operator(*inputs)
        return tuple(results) if isinstance(results, list) else (results,)

    expected = check_with_torch(outputs, arrays)
    inputs = placeholders_for(shapes, arrays, symbolic=True)
    check_symbolic(inputs, outputs(*inputs), arrays, tenloom.jit(outputs)(*arrays), expected)
