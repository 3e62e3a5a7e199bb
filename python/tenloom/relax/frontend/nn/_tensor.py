"""The tensors of a model that is being exported. An operator on them emits a binding."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, runtime
from tenloom.relax import op
from tenloom.relax._sizes import plain
from tenloom.relax._types import are_disjoint
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import Var, const
from tenloom.relax.type import TensorType, TupleType

_default_dtype = contextvars.ContextVar("dtype", default="float32")


def get_default_dtype() -> str:
    return _default_dtype.get()


def set_default_dtype(dtype: str) -> None:
    _default_dtype.set(dtype)


def current_builder() -> BlockBuilder:
    builder = BlockBuilder.current()
    if builder is None:
        raise error.ValueError("the operators of nn run only while `export_tvm` traces a method")
    return builder


def wrap_nested(expr: Any, name: str) -> Any:
    """Emits `expr`, and wraps it as a Tensor, an Object, or a tuple of those."""
    builder = current_builder()
    var = expr if isinstance(expr, Var) else builder.emit(expr, builder.get_unique_name(name))
    if isinstance(var.ty, TupleType):
        return tuple(wrap_nested(item, f"{name}_{d}") for d, item in enumerate(var))
    return Tensor(_expr=var) if isinstance(var.ty, TensorType) else Object(_expr=var, _name=name)


def unwrapped(value: Any) -> Any:
    """Replaces each Tensor or Object in nested lists and tuples by its expression."""
    if isinstance(value, list | tuple):
        items = map(unwrapped, value)
        return list(items) if isinstance(value, list) else tuple(items)
    return value._expr if isinstance(value, Tensor | Object) else value


def binary(build: Callable[[Any, Any], Any], default_name: str) -> Callable[..., Any]:
    """Makes a binary operator on Tensors. A Python number takes the dtype of the other operand."""

    def apply(a: Any, b: Any, name: str = default_name) -> Any:
        dtype = (a if isinstance(a, Tensor) else b).dtype
        sides = (const(x, dtype) if isinstance(x, int | float) else unwrapped(x) for x in (a, b))
        return wrap_nested(build(*sides), name)

    return apply


def _with_reflected(build: Callable[[Any, Any], Any], name: str) -> tuple[Any, Any]:
    apply = binary(build, name)
    return apply, lambda self, other: apply(other, self)


class Tensor:
    """A symbolic tensor: it has a shape and a dtype, but no data."""

    def __init__(self, *, _expr: Any) -> None:
        if not isinstance(getattr(_expr, "ty", None), TensorType):
            raise error.TypeError(f"expected a tensor of Relax, got {_expr!r}")
        self._expr = _expr

    @staticmethod
    def from_const(data: Any) -> Tensor:
        return Tensor(_expr=const(data))

    @staticmethod
    def from_scalar(data: float, dtype: str) -> Tensor:
        return Tensor(_expr=const(data, dtype))

    @staticmethod
    def from_ty(ty: TensorType, name: str = "tensor") -> Tensor:
        return Tensor(_expr=Var(name, ty))

    from_struct_info = from_ty

    @staticmethod
    def placeholder(shape: Sequence[Any], dtype: str, name: str = "tensor") -> Tensor:
        """Each size is an int, an expression, or the name of a symbolic one."""
        return Tensor.from_ty(TensorType(shape, dtype), name)

    @property
    def shape(self) -> list[Any]:
        """Ints, and expressions for symbolic sizes."""
        if self._expr.ty.extents is None:
            raise error.ValueError(f"the shape of {self._expr!r} is not known until the call")
        return list(map(plain, self._expr.ty.extents))

    @property
    def ndim(self) -> int:
        return self._expr.ty.ndim  # type: ignore[no-any-return]

    @property
    def dtype(self) -> str:
        return str.__str__(self._expr.ty.dtype)

    __add__, __radd__ = _with_reflected(op.add, "add")
    __sub__, __rsub__ = _with_reflected(op.subtract, "subtract")
    __mul__, __rmul__ = _with_reflected(op.multiply, "mul")
    __truediv__, __rtruediv__ = _with_reflected(op.divide, "divide")
    __lt__, __le__ = binary(op.less, "less"), binary(op.less_equal, "less_equal")
    __gt__, __ge__ = binary(op.greater, "greater"), binary(op.greater_equal, "greater_equal")
    maximum, minimum = binary(op.maximum, "maximum"), binary(op.minimum, "minimum")

    def __neg__(self) -> Any:
        return wrap_nested(op.negative(self._expr), "neg")

    def astype(self, dtype: str) -> Any:
        return self if dtype == self.dtype else wrap_nested(op.astype(self._expr, dtype), "astype")

    def reshape(self, *shape: Any) -> Any:
        return wrap_nested(op.reshape(self._expr, _listed(shape)), "reshape")

    def permute_dims(self, *axes: Any) -> Any:
        return wrap_nested(op.permute_dims(self._expr, _listed(axes) or None), "permute_dims")

    def repeat(self, repeats: int, axis: int | None = None) -> Any:
        return wrap_nested(op.repeat(self._expr, repeats, axis), "repeat")

    def __repr__(self) -> str:
        return f'Tensor({self.shape}, "{self.dtype}")'


def _listed(items: Sequence[Any]) -> Any:
    """Accepts both `f(2, 3)` and `f([2, 3])`."""
    return items[0] if len(items) == 1 and isinstance(items[0], list | tuple) else items


class Parameter(Tensor):
    """A weight. It holds no data until `data` is set."""

    def __init__(self, shape: Sequence[Any], dtype: str | None = None) -> None:
        super().__init__(_expr=Var("param", TensorType(shape, dtype or get_default_dtype())))
        self._data: runtime.Tensor | None = None
        self.attrs: dict[str, Any] = {}

    @property
    def data(self) -> Any:
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        given = data.detach() if hasattr(data, "detach") else data
        if not (given is None or hasattr(given, "__dlpack__")):
            raise error.TypeError(
                f"expected a tensor as a parameter's data, got {type(data).__name__}"
            )
        values = (
            given if given is None or isinstance(given, runtime.Tensor) else runtime.tensor(given)
        )
        if values is not None and are_disjoint(
            self._expr.ty, TensorType(values.shape, values.dtype)
        ):
            raise error.ValueError(
                f"expected data of {self.dtype}{self.shape}, got {values.dtype}{[*values.shape]}"
            )
        self._data = values

    def to(self, dtype: str | None = None) -> None:
        if dtype is not None and dtype != self.dtype:
            if self._data is not None:
                raise error.ValueError("a parameter that has data cannot change its dtype")
            self._expr = Var("param", TensorType(self.shape, dtype))


class Object:
    """A value that is not a tensor, such as a cache."""

    def __init__(self, *, _expr: Any, _name: str) -> None:
        self._expr = _expr if isinstance(_expr, Var) else current_builder().emit(_expr, _name)
