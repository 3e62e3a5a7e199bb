"""Prints Relax as script that parses back.

`structural_equal` compares the same text, printed with numbers in place of variables' names.
"""

from __future__ import annotations

import hashlib
import inspect
import json
import keyword
import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tenloom import runtime, tirx
from tenloom.ir import GlobalVar, IRModule, save_json
from tenloom.relax import _types, _walk
from tenloom.relax._sizes import Sizes, named, variables_in
from tenloom.relax.expr import (
    Binding,
    BindingBlock,
    Call,
    Constant,
    DataflowBlock,
    DataflowVar,
    DataTypeImm,
    ExternFunc,
    Function,
    If,
    MatchCast,
    PrimValue,
    SeqExpr,
    ShapeExpr,
    StringImm,
    Tuple,
    TupleGetItem,
    Var,
)
from tenloom.relax.op._table import Operator, operator_of
from tenloom.relax.type import FuncType, PrimType, ShapeType, TensorType, TupleType, Type, VDevice
from tenloom.tirx import PrimExpr
from tenloom.tirx.expr import Op, variable_in

_RESERVED = {"R", "T", "I", "cls", "Module", "metadata", "float", "getattr", "min", "max"}
_MAX_INLINE_ELEMENTS = 16


def _identifier(name: str) -> str:
    plain = re.sub(r"\W", "_", name, flags=re.ASCII) or "v"
    return f"_{plain}" if plain[0].isdigit() or keyword.iskeyword(plain) else plain


def _quoted(text: str) -> str:
    return json.dumps(str.__str__(text), ensure_ascii=False)


def _tuple(items: Iterable[str]) -> str:
    parts = list(items)
    return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"


def _indented(lines: Iterable[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]


class Printer:
    """`tensors` collects the large constants, which the text names as `metadata[i]`."""

    def __init__(self, in_module: bool = False, is_checked: bool = True) -> None:
        self.tensors: list[runtime.Tensor] = []
        self._tensor_indices: dict[int, int] = {}
        self._in_module, self._is_checked = in_module, is_checked
        self._forget_names()

    def _forget_names(self) -> None:
        self._names: dict[Any, str] = {}
        self._taken = set(_RESERVED)
        self._scalar_params = Sizes()
        self._quotes_sizes = False

    def _new_name(self, wanted: str) -> str:
        base = name = _identifier(wanted)
        count = 0
        while name in self._taken:
            count += 1
            name = f"{base}_{count}"
        self._taken.add(name)
        return name

    def _name(self, var: Var | tirx.Var) -> str:
        key = var if isinstance(var, Var) else var._address
        if key not in self._names:
            self._names[key] = self._new_name(var.name)
        return self._names[key]

    # Sizes, plain values and types.

    def _scalar(self, value: PrimExpr) -> str:
        """Prints an int64 constant as a plain number, and a size variable as an int64."""
        if isinstance(value, tirx.IntImm) and value.dtype == "int64":
            return str(value.value)
        renamed = Sizes(
            (var, named(self._name(var), var.dtype if self._keeps_dtype(var) else "int64"))
            for var in variables_in([value])
        )
        text = renamed.substituted(value).script()
        # `T.int64(1)` is shortened to `1` only in arithmetic that calls nothing but min and max.
        is_size = value.dtype == "int64" and not re.search(r"T\.(?!int64\(-?\d+\)|min|max)", text)
        return re.sub(r"T\.int64\((-?\d+)\)", r"\1", text) if is_size else text

    def _keeps_dtype(self, var: tirx.Var) -> bool:
        return var in self._scalar_params or not var.dtype._is_integer

    def _size(self, size: PrimExpr) -> str:
        text = self._scalar(size)
        return _quoted(text) if self._quotes_sizes and variables_in([size]) else text

    def _tensor(self, tensor: runtime.Tensor) -> str:
        if id(tensor) not in self._tensor_indices:
            self._tensor_indices[id(tensor)] = len(self.tensors)
            self.tensors.append(tensor)
        return f"metadata[{self._tensor_indices[id(tensor)]}]"

    def _value(self, value: Any) -> str:
        match value:
            case str():
                return _quoted(value)
            case float() if not math.isfinite(value):
                return f'float("{value}")'
            case list() | tuple():
                return f"[{', '.join(map(self._value, value))}]"
            case Mapping():
                items = (f"{self._value(k)}: {self._value(x)}" for k, x in value.items())
                return f"{{{', '.join(items)}}}"
            case PrimExpr():
                return self._scalar(value)
            case runtime.Tensor():
                return self._tensor(value)
            case VDevice():
                target = None if value.target is None else str(value.target)
                parts = target, value.vdevice_id, value.memory_scope
                return f"I.vdevice{_tuple(map(self._value, parts))}"
        return repr(value)

    def type(self, ty: Type) -> str:
        match ty:
            case TensorType():
                parts = [] if ty.extents is None else [_tuple(map(self._size, ty.extents))]
                parts += [self.expr(ty.shape_var)] if ty.shape_var else []
                parts += [f'dtype="{ty.dtype}"'] if ty.dtype else []
                parts += [f"ndim={ty.ndim}"] if ty.shape is None and ty.ndim >= 0 else []
                parts += [f"vdevice={self._value(ty.vdevice)}"] if ty.vdevice else []
                return f"R.Tensor({', '.join(parts)})" if parts else "R.Tensor"
            case ShapeType() if ty.values is not None:
                return f"R.Shape([{', '.join(map(self._size, ty.values))}])"
            case ShapeType():
                return f"R.Shape(ndim={ty.ndim})"
            case TupleType():
                return f"R.Tuple({', '.join(map(self.type, ty.fields))})"
            case PrimType():
                value = "" if ty.value is None else f", value={self._size(ty.value)}"
                return f'R.Prim("{ty.dtype}"{value})'
            case FuncType():
                was_quoting, self._quotes_sizes = self._quotes_sizes, True
                params = "None" if ty.params is None else _tuple(map(self.type, ty.params))
                text = f"R.Callable({params}, {self.type(ty.ret)}, {ty.purity})"
                self._quotes_sizes = was_quoting
                return text
        return "R.Any"

    # Expressions.

    def _constant(self, data: runtime.Tensor) -> str:
        if not 0 < math.prod(data.shape) <= _MAX_INLINE_ELEMENTS:
            return f"R.const({self._tensor(data)})"
        values = data.numpy()
        exact = values.astype("float64") if data.dtype._is_float else values
        return f'R.const({self._value(exact.tolist())}, "{data.dtype}")'

    def expr(self, expr: Any) -> str:
        match expr:
            case Var():
                return self._name(expr)
            case Constant():
                return self._constant(expr.data)
            case PrimValue() if (
                isinstance(expr.value, tirx.Var) and expr.value in self._scalar_params
            ):
                return self._name(expr.value)
            case PrimValue():
                return f"R.prim_value({self._scalar(expr.value)})"
            case StringImm():
                return f"R.str({_quoted(expr.value)})"
            case DataTypeImm():
                return f"R.dtype({_quoted(expr.value)})"
            case ShapeExpr():
                return f"R.shape([{', '.join(map(self._scalar, expr.values))}])"
            case Tuple():
                return _tuple(map(self.expr, expr.fields)) if expr.fields else "R.tuple()"
            case TupleGetItem() if isinstance(expr.tuple_value, Tuple):
                return f"R.TupleGetItem({self.expr(expr.tuple_value)}, {expr.index})"
            case TupleGetItem():
                return f"{self.expr(expr.tuple_value)}[{expr.index}]"
            case ExternFunc():
                return f"R.ExternFunc({_quoted(expr.global_symbol)})"
            case GlobalVar() if not self._in_module:
                return f"I.GlobalVar({_quoted(expr.name_hint)})"
            case GlobalVar():
                return f"cls.{_identifier(expr.name_hint)}"
            case Call():
                return self._call(expr)
            case Op():
                return expr.name
        return "\n".join(self._statement("_", expr))

    def _callee(self, callee: Any) -> str:
        if isinstance(callee, ExternFunc):
            return _quoted(callee.global_symbol)
        return _quoted(callee.value) if isinstance(callee, StringImm) else self.expr(callee)

    def _call(self, call: Call) -> str:
        operator = operator_of(call)
        keywords = {key: self._value(value) for key, value in (call.attrs or {}).items()}
        types = list(map(self.type, call.ty_args))
        if operator is None:
            args = list(map(self.expr, call.args))
            name = "R.call_packed" if isinstance(call.op, ExternFunc) else self.expr(call.op)
            if isinstance(call.op, ExternFunc) or types:
                name, args = "R.call_packed", [self._callee(call.op), *args]
                keywords |= {"ty_args": _tuple(types)} if types else {}
        else:
            name = f"R.{operator.name}"
            args, named_args = self._operands(operator, call, types)
            keywords = named_args | keywords
        args += [f"{key}={text}" for key, text in keywords.items()]
        return f"{name}({', '.join(args)})"

    def _operands(
        self, operator: Operator, call: Call, types: list[str]
    ) -> tuple[list[str], dict[str, str]]:
        """The printed operands of an operator: the positional ones, and the keyword ones."""
        args, name = list(map(self.expr, call.args)), operator.name
        if operator.formula:
            order = list(inspect.signature(operator.formula).parameters)
            pairs = list(zip(operator.operands, args, strict=False))
            # An operand that follows an attribute in the signature must be passed by keyword.
            count = sum(order[d] == key for d, (key, _) in enumerate(pairs))
            return args[:count], dict(pairs[count:])
        if name == "print":
            return args[1:], {"format": args[0]}
        if name == "assert_op":
            return [args[0], f"[{', '.join(args[2:])}]"], {"format": args[1]}
        if name.startswith("call_"):
            args[0] = self._callee(call.args[0])
        if name.startswith("call_tir") or name in ("call_dps_packed", "call_py_func"):
            tir_vars = {"tir_vars": args[2]} if len(args) > 2 else {}
            return args[:2], {"out_ty": types[0], **tir_vars}
        return args, {"ty_args": _tuple(types)} if types else {}

    # Statements.

    def _annotation(self, var: Var, value: Any) -> str:
        is_plain = var.ty is None or isinstance(var.ty, FuncType) or var.name == "_"
        is_stated = isinstance(value, Call) and value.ty_args
        return "" if is_plain or is_stated else f": {self.type(var.ty)}"

    def _statement(self, name: str, value: Any, annotation: str = "") -> list[str]:
        match value:
            case Function():
                return self.function(name, value, is_nested=True)
            case If():
                return [
                    f"if {self.expr(value.cond)}:",
                    *_indented(self._statement(name, value.true_branch)),
                    "else:",
                    *_indented(self._statement(name, value.false_branch)),
                ]
            case SeqExpr():
                return self._branch(name, value)
        return [f"{name}{annotation} = {self.expr(value)}"]

    def _branch(self, name: str, sequence: SeqExpr) -> list[str]:
        """Prints a branch, which ends by assigning its result to `name`.

        If the last binding computes that result, it is printed as that assignment.
        """
        blocks, result = list(sequence.blocks), sequence.body
        last = blocks[-1].bindings[-1] if blocks and type(blocks[-1]) is BindingBlock else None
        is_computed = last and isinstance(last.value, Call | If | TupleGetItem)
        if last and is_computed and last.var is result and not isinstance(last, MatchCast):
            blocks[-1], result = BindingBlock(blocks[-1].bindings[:-1]), last.value
        return [*self.blocks(blocks), *self._statement(name, result)]

    def binding(self, binding: Binding) -> list[str]:
        var, value = binding.var, binding.value
        if isinstance(binding, MatchCast):
            return [
                f"{self._name(var)} = R.match_cast({self.expr(value)}, {self.type(binding.ty)})"
            ]
        return self._statement(self._name(var), value, self._annotation(var, value))

    def blocks(self, blocks: Sequence[BindingBlock]) -> list[str]:
        lines = []
        for block in blocks:
            inner = [line for binding in block.bindings for line in self.binding(binding)]
            if isinstance(block, DataflowBlock):
                kept = [b.var for b in block.bindings if not isinstance(b.var, DataflowVar)]
                inner.append(f"R.output({', '.join(map(self._name, kept))})")
                inner = ["with R.dataflow():", *_indented(inner)]
            lines += inner
        return lines

    def _parameter(self, param: Var) -> str:
        """A scalar parameter has the name of its variable."""
        value = param.ty.value if isinstance(param.ty, PrimType) else None
        var = None if value is None else variable_in(value)
        if var is None or var in self._scalar_params or not value.same_as(var):  # type: ignore[union-attr]
            return f"{self._name(param)}: {self.type(param.ty)}"
        self._scalar_params[var] = var
        self._names[param] = self._name(var)
        return f'{self._name(var)}: R.Prim("{var.dtype}")'

    def _header(self, name: str, function: Function, is_nested: bool) -> tuple[str, dict[str, Any]]:
        """The decorator, and the attributes that it does not imply."""
        attrs = dict(function.attrs)
        options = []
        if "global_symbol" not in attrs and not is_nested:
            options.append("private=True")
        if not function.is_pure:
            options.append("pure=False")
        if not self._is_checked:
            options.append("check_well_formed=False")
        if attrs.get("global_symbol") == name:
            del attrs["global_symbol"]
        decorator = f"@R.function({', '.join(options)})" if options else "@R.function"
        return decorator, attrs

    def function(self, name: str, function: Function, is_nested: bool = False) -> list[str]:
        decorator, attrs = self._header(name, function, is_nested)
        self._quotes_sizes = True
        params = ", ".join(map(self._parameter, function.params))
        signature = f"def {name}({params}) -> {self.type(function.ret_ty)}:"
        self._quotes_sizes = False
        body = [*self.blocks(function.body.blocks), f"return {self.expr(function.body.body)}"]
        head = [f"R.func_attr({self._value(dict(sorted(attrs.items())))})"] if attrs else []
        if not is_nested:
            calls = any(isinstance(node, GlobalVar) for node in _walk.walk(function))
            if calls and self._in_module:
                head.append("cls = Module")
            head += self._declarations(function)
        return [decorator, signature, *_indented([*head, *body])]

    def _declarations(self, function: Function) -> list[str]:
        """A line such as `n = T.int64()` for each size that is not a scalar parameter."""
        own = Sizes.of(_types.used_by(p.ty for p in function.params if isinstance(p.ty, PrimType)))
        return [
            f"{self._name(var)} = T.{'int64' if var.dtype._is_integer else var.dtype}()"
            for var in _walk.used_sizes(function)
            if not (var in own and var in self._scalar_params)
        ]

    def module(self, module: IRModule, kernels_by_name: bool = False) -> str:
        """With `kernels_by_name`, a PrimFunc is only named, as `kernels[name]`."""
        members = [f"I.module_attrs({self._value(module.attrs)})"] if module.attrs else []
        for name, function in module._functions.items():
            self._forget_names()
            if isinstance(function, Function):
                if not name.isidentifier():
                    function = function.with_attr("global_symbol", name)
                members.append("\n".join(self.function(_identifier(name), function)))
            elif kernels_by_name:
                members.append(f"{_identifier(name)} = kernels[{_quoted(name)}]")
            else:
                text = module[name].script()
                members.append(re.sub(r"(?m)^def \w+", f"def {_identifier(name)}", text, count=1))
        return "@I.ir_module\nclass Module:\n" + textwrap.indent("\n\n".join(members), "    ")

    def node(self, node: Any) -> str:
        match node:
            case IRModule():
                return self.module(node)
            case Function():
                name = _identifier(node.attrs.get("global_symbol", "main"))
                return "\n".join(self.function(name, node))
            case Type():
                return self.type(node)
            case Binding():
                return "\n".join(self.binding(node))
            case BindingBlock():
                return "\n".join(self.blocks([node]))
        return self.expr(node)


def script(node: Any, show_meta: bool = False, **style: Any) -> str:
    printer = Printer(isinstance(node, IRModule))
    text = printer.node(node)
    if not printer.tensors:
        return text
    if not show_meta:
        return f"{text}\n\n# The large constants are left out: script(show_meta=True) has them."
    return f"metadata = tvm.ir.load_json({save_json(printer.tensors)!r})\n\n{text}"


class _Structure(Printer):
    """Prints the text that `structural_equal` compares: no names, and no inferred types.

    A variable in `free` is printed by its identity, so that it equals only itself.
    """

    def __init__(self, free: Iterable[Any]) -> None:
        super().__init__()
        for var in free:
            if isinstance(var, Var):
                self._names[var] = f"free{id(var)}"
            else:
                self._names[var._address] = f"free{var._address}"

    def _new_name(self, wanted: str) -> str:
        return f"v{len(self._names)}"

    def _tensor(self, tensor: runtime.Tensor) -> str:
        digest = hashlib.sha256(tensor.numpy().tobytes()).hexdigest()
        return f"{tensor.dtype}{tensor.shape}{digest}"

    def _annotation(self, var: Var, value: Any) -> str:
        return ""

    def _header(self, name: str, function: Function, is_nested: bool) -> tuple[str, dict[str, Any]]:
        return str(function.is_pure), dict(function.without_attr("global_symbol").attrs)

    def _declarations(self, function: Function) -> list[str]:
        return []


def structure(node: Any, map_free_vars: bool) -> str:
    roots = list(node.bindings) if isinstance(node, BindingBlock) else [node]
    free: list[Any] = []
    if not map_free_vars:
        bound = Sizes.of(_walk.bound_sizes(*roots))
        if isinstance(node, FuncType):
            bound = Sizes.of(_types.definable_by(node.params or ()))
        sizes = _types.used_by([node]) if isinstance(node, Type) else _walk.used_sizes(*roots)
        free = [*_walk.free_vars(*roots), *(var for var in sizes if var not in bound)]
    printer = _Structure(free)
    if isinstance(node, Function):
        return "\n".join(printer.function("f", node))
    return printer.node(node)
