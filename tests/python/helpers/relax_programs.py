"""What the tests of Relax share. They are programs for TVM, and run on Apache TVM too, except for
those marked `only_here`."""

import numpy as np
import pytest
import tvm
from tvm import relax

IS_TENLOOM = tvm.__name__ == "tenloom"
only_here = pytest.mark.skipif(not IS_TENLOOM, reason="today's Apache TVM does not have this")


def floats(*shape, low=-1.0, high=1.0):
    return np.random.default_rng([len(shape), *shape]).uniform(low, high, shape).astype("float32")


def machine(module):
    if isinstance(module, relax.Function):
        module = tvm.IRModule({"main": module.with_attr("global_symbol", "main")})
    return relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())


def as_tensors(value):
    if type(value) in (list, tuple):
        return tuple(map(as_tensors, value))
    return tvm.runtime.tensor(value) if isinstance(value, np.ndarray) else value


def as_arrays(value):
    if isinstance(value, tvm.runtime.Tensor):
        return value.numpy()
    return value if isinstance(value, int | float | str) else list(map(as_arrays, value))


def run(module, *args, name="main"):
    return as_arrays(machine(module)[name](*as_tensors(args)))


def assert_close(actual, expected, tolerance=1e-5):
    """Shapes and dtypes must agree too."""
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    expected = expected.detach().numpy() if hasattr(expected, "detach") else np.asarray(expected)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)


def variable_for(array, name="x"):
    return relax.Var(name, relax.TensorType(array.shape, str(array.dtype)))


def module_of(build, params):
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        with builder.dataflow():
            result = builder.emit_output(build(*params))
        builder.emit_func_output(result)
    return builder.get()


def operators_in(function):
    values = [binding.value for block in function.body.blocks for binding in block.bindings]
    return [value.op.name for value in values if isinstance(getattr(value, "op", 0), tvm.ir.Op)]


def names_in(module):
    return sorted(var.name_hint for var in module.get_global_vars())
