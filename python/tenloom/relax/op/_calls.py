"""Operators with no formula: calls of other functions, closures, shapes as values, and effects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import error, tirx
from tenloom.ir import GlobalVar
from tenloom.relax import _types
from tenloom.relax.expr import Call, Expr, ExternFunc, ShapeExpr, StringImm, Tuple
from tenloom.relax.op._table import as_dtype, register_opaque
from tenloom.relax.type import AnyType, ShapeType, TensorType, TupleType, Type, as_type

__all__ = [
    "assert_op",
    "call_dps_packed",
    "call_inplace_packed",
    "call_packed",
    "call_pure_packed",
    "call_py_func",
    "call_tir",
    "call_tir_inplace",
    "call_tir_with_grad",
    "invoke_closure",
    "invoke_pure_closure",
    "make_closure",
    "null_value",
    "print",
    "shape_of",
    "tensor_to_shape",
]


def declared_type(call: Call) -> Type:
    """The type that a call states in its `ty_args`."""
    if len(call.ty_args) > 1:
        return TupleType(call.ty_args)
    return call.ty_args[0] if call.ty_args else AnyType()


def _unit_type(call: Call) -> Type:
    return TupleType([])


def _dps_type(call: Call) -> Type:
    """The type of a call in destination-passing style, whose outputs the caller must allocate."""
    for leaf in _types.leaves(declared := declared_type(call)):
        if not isinstance(leaf, TensorType) or leaf.shape is None or leaf.dtype is None:
            raise error.ValueError(f"an output needs a shape and a dtype, but is {leaf!r}")
    if not isinstance(call.args[1].ty, TupleType):
        raise error.TypeError(f"expected a tuple of arguments, got {call.args[1].ty!r}")
    return declared


def _require_in_place(indices: Sequence[int], args: Sequence[Type], result: Type) -> Type:
    """Checks that each output can overwrite the argument that `indices` names. Gives `result`."""
    outputs = result.fields if isinstance(result, TupleType) and len(indices) > 1 else [result]
    chosen = [index for index in indices if index != -1]
    is_valid = len(set(chosen)) == len(chosen) and all(0 <= d < len(args) for d in chosen)
    if not chosen or not is_valid or len(indices) != len(outputs):
        raise error.ValueError(
            f"inplace_indices needs, for each of {len(outputs)} outputs, another of the "
            f"{len(args)} arguments or -1, and not only -1, but is {indices}"
        )
    for index, output in zip(indices, outputs, strict=True):
        if index != -1 and _types.are_disjoint(args[index], output):
            raise error.ValueError(f"argument {index} is {args[index]!r}, and not {output!r}")
    return result


def _tir_inplace_type(call: Call) -> Type:
    result = _dps_type(call)
    return _require_in_place(call.attrs.inplace_indices, call.args[1].ty.fields, result)


def _packed_inplace_type(call: Call) -> Type:
    args = [arg.ty for arg in call.args[1:]]
    return _require_in_place(call.attrs.inplace_indices, args, declared_type(call))


def _operand_type(call: Call) -> TensorType:
    if not isinstance(ty := call.args[0].ty, TensorType):
        raise error.TypeError(f"expected a tensor, got {ty!r}")
    return ty


def _shape_of_type(call: Call) -> Type:
    ty = _operand_type(call)
    return ShapeType(ty.extents, ty.ndim)


def _tensor_to_shape_type(call: Call) -> Type:
    ty = _operand_type(call)
    if ty.ndim not in (1, -1) or (ty.dtype is not None and not ty.dtype._is_integer):
        raise error.ValueError(f"expected a vector of integers, got {ty!r}")
    length = ty.extents[0] if ty.extents else None
    return ShapeType(ndim=length.value if isinstance(length, tirx.IntImm) else -1)


def _assert_type(call: Call) -> Type:
    ty = call.args[0].ty
    if getattr(ty, "dtype", None) not in ("bool", None) or getattr(ty, "ndim", 0) > 1:
        raise error.TypeError(f"expected one bool as the condition, got {ty!r}")
    return TupleType([])


_CALL_TIR = register_opaque("call_tir", _dps_type)
_CALL_TIR_WITH_GRAD = register_opaque("call_tir_with_grad", _dps_type)
_CALL_TIR_INPLACE = register_opaque("call_tir_inplace", _tir_inplace_type)
_CALL_DPS_PACKED = register_opaque("call_dps_packed", _dps_type)
_CALL_PURE_PACKED = register_opaque("call_pure_packed", declared_type)
_CALL_INPLACE_PACKED = register_opaque("call_inplace_packed", _packed_inplace_type)
_CALL_PY_FUNC = register_opaque("call_py_func", declared_type)
_MAKE_CLOSURE = register_opaque("make_closure", lambda call: AnyType())
_INVOKE_CLOSURE = register_opaque("invoke_closure", declared_type, is_pure=False)
_INVOKE_PURE_CLOSURE = register_opaque("invoke_pure_closure", declared_type)
_NULL_VALUE = register_opaque("null_value", lambda call: AnyType())
_PRINT = register_opaque("print", _unit_type, is_pure=False)
_ASSERT = register_opaque("assert_op", _assert_type, is_pure=False)
_SHAPE_OF = register_opaque("shape_of", _shape_of_type)
_TENSOR_TO_SHAPE = register_opaque("tensor_to_shape", _tensor_to_shape_type)
_ALLOC_TENSOR = register_opaque(
    "builtin.alloc_tensor", lambda call: TensorType(call.args[0], call.attrs.dtype)
)


def _arguments(args: Any) -> Any:
    """The arguments as a tuple: a single value stands for a tuple of one."""
    is_tuple = isinstance(args, list | tuple | Tuple)
    return args if is_tuple or isinstance(getattr(args, "ty", None), TupleType) else [args]


def _output_types(out_ty: Any, older: Any) -> list[Type]:
    """The `ty_args` of a call, from `out_ty` or else from its older spelling, `out_sinfo`."""
    given = older if out_ty is None else out_ty
    if isinstance(given, list | tuple):
        return [as_type(given[0]) if len(given) == 1 else TupleType(given)]
    return [as_type(given)]


def _types_given(ty_args: Any, older: Any) -> Sequence[Any]:
    given = older if ty_args is None else ty_args
    if given is None:
        return []
    return given if isinstance(given, list | tuple) else [given]


def _function(func: Any) -> Any:
    return ExternFunc(func) if isinstance(func, str) else func


def _kernel_arguments(gvar: Any, args: Any, tir_vars: Any) -> list[Any]:
    if not isinstance(gvar, GlobalVar):
        raise error.TypeError(
            f"call_tir: expected a function of the module, as in `cls.f`, got {gvar!r}: "
            "call_dps_packed takes a name"
        )
    sizes = ShapeExpr(tir_vars) if isinstance(tir_vars, list | tuple) else tir_vars
    return [gvar, _arguments(args), *([] if sizes is None else [sizes])]


def call_tir(
    gvar: GlobalVar, args: Any, out_ty: Any = None, tir_vars: Any = None, *, out_sinfo: Any = None
) -> Call:
    """Calls a PrimFunc on `args`, on new outputs, and then on the sizes in `tir_vars`."""
    operands = _kernel_arguments(gvar, args, tir_vars)
    return Call(_CALL_TIR, operands, None, _output_types(out_ty, out_sinfo))


def call_tir_with_grad(
    gvar: GlobalVar,
    args: Any,
    out_ty: Any = None,
    te_grad_name: str = "",
    te_grad_kwargs: Any = None,
    tir_vars: Any = None,
    *,
    out_sinfo: Any = None,
) -> Call:
    """As `call_tir`, with the name of a rule from `training.utils.register_te_gradient`."""
    attrs = {"te_grad_name": te_grad_name, "te_grad_kwargs": dict(te_grad_kwargs or {})}
    operands = _kernel_arguments(gvar, args, tir_vars)
    return Call(_CALL_TIR_WITH_GRAD, operands, attrs, _output_types(out_ty, out_sinfo))


def _inplace_attrs(indices: Any) -> dict[str, Any]:
    return {"inplace_indices": indices if isinstance(indices, list | tuple) else [indices]}


def call_tir_inplace(
    gvar: GlobalVar,
    args: Any,
    inplace_indices: Any,
    out_ty: Any = None,
    tir_vars: Any = None,
    *,
    out_sinfo: Any = None,
) -> Call:
    """As `call_tir`, but output i overwrites the argument `inplace_indices[i]`, unless that is
    -1."""
    operands = _kernel_arguments(gvar, args, tir_vars)
    attrs = _inplace_attrs(inplace_indices)
    return Call(_CALL_TIR_INPLACE, operands, attrs, _output_types(out_ty, out_sinfo))


def call_dps_packed(func: Any, args: Any, out_ty: Any = None, *, out_sinfo: Any = None) -> Call:
    """As `call_tir`, for a global function or a PrimFunc of the module, by its name."""
    operands = [_function(func), _arguments(args)]
    return Call(_CALL_DPS_PACKED, operands, None, _output_types(out_ty, out_sinfo))


def call_py_func(func_name: Any, args: Any, out_ty: Any = None, *, out_sinfo: Any = None) -> Call:
    """Calls a Python function that was registered with `vm.builtin.register_py_func`."""
    return Call(
        _CALL_PY_FUNC, [func_name, _arguments(args)], None, _output_types(out_ty, out_sinfo)
    )


def call_packed(func: Any, *args: Any, ty_args: Any = None, sinfo_args: Any = None) -> Call:
    """An impure call of a global function. Its result is trusted to have the type `ty_args`."""
    return Call(_function(func), args, None, _types_given(ty_args, sinfo_args))


def call_pure_packed(func: Any, *args: Any, ty_args: Any = None, sinfo_args: Any = None) -> Call:
    types = _types_given(ty_args, sinfo_args)
    return Call(_CALL_PURE_PACKED, [_function(func), *args], None, types)


def call_inplace_packed(
    func: Any, *args: Any, inplace_indices: Any, ty_args: Any = None, sinfo_args: Any = None
) -> Call:
    types = _types_given(ty_args, sinfo_args)
    return Call(
        _CALL_INPLACE_PACKED, [_function(func), *args], _inplace_attrs(inplace_indices), types
    )


def make_closure(func: Any, args: Any) -> Call:
    """A closure over `args`, which `func` receives after the arguments of each call."""
    return Call(_MAKE_CLOSURE, [func, _arguments(args)])


def invoke_closure(closure: Any, args: Any, ty_args: Any = None, sinfo_args: Any = None) -> Call:
    types = _types_given(ty_args, sinfo_args)
    return Call(_INVOKE_CLOSURE, [closure, _arguments(args)], None, types)


def invoke_pure_closure(
    closure: Any, args: Any, ty_args: Any = None, sinfo_args: Any = None
) -> Call:
    types = _types_given(ty_args, sinfo_args)
    return Call(_INVOKE_PURE_CLOSURE, [closure, _arguments(args)], None, types)


def null_value() -> Call:
    return Call(_NULL_VALUE, [])


def print(*values: Any, format: str | Expr = "") -> Call:
    """Writes a line to `sys.stdout`: the values with spaces between, or through `format`."""
    return Call(_PRINT, [format, *values])


def assert_op(condition: Any, format_args: Any = None, format: str | StringImm = "") -> Call:
    """Raises AssertionError if `condition` is false. The message is `format` with `format_args`."""
    values = format_args if isinstance(format_args, list | tuple) else [format_args]
    return Call(_ASSERT, [condition, format, *([] if format_args is None else values)])


def shape_of(expr: Any) -> Call:
    return Call(_SHAPE_OF, [expr])


def tensor_to_shape(expr: Any) -> Call:
    return Call(_TENSOR_TO_SHAPE, [expr])


def alloc_tensor(
    shape: Any, dtype: Any, runtime_device_index: Any = 0, storage_scope: Any = "global"
) -> Call:
    """An uninitialised tensor."""
    sizes = ShapeExpr(shape) if isinstance(shape, list | tuple) else shape
    return Call(_ALLOC_TENSOR, [sizes], {"dtype": as_dtype(dtype)})
