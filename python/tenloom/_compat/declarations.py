"""The global functions and the record that TVM declared, for its tests and its older programs."""

from typing import Any

from tenloom import error, ir
from tenloom.runtime import Array, register_global_func, save_param_dict
from tenloom.te import Stage


class TestAttrs(ir.Attrs, type_key="attrs.TestAttrs"):
    axis = ir.AttrField(int, 10, lower_bound=1, upper_bound=10)
    name = ir.AttrField(str)
    padding = ir.AttrField(Array, (0, 0))
    func = ir.AttrField(ir.EnvFunc, None)


def _save_pairs(*args: Any) -> bytearray:
    if len(args) % 2:
        raise error.TypeError("_save_param_dict: expected a name and a tensor for each entry")
    return save_param_dict(dict(zip(args[::2], args[1::2], strict=True)))


register_global_func("test.op.InferTensorizeRegion", Stage._tensorize_region, True)
register_global_func("test.op.MatchTensorizeBody", Stage._restate_body, True)
for _prefix in ("", "tvm.relay.", "nnvm.compiler."):
    register_global_func(f"{_prefix}_save_param_dict", _save_pairs, True)
