"""Turns an exported program's guards on its sizes into requirements that each call checks."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.export.graph_signature import InputKind
from torch.utils import _pytree
from torch.utils._sympy.printers import PythonPrinter

from tenloom import te
from tenloom._models.aten import sizes
from tenloom._models.converters import refuse
from tenloom._models.graph import Graph
from tenloom.script._evaluator import apply
from tenloom.topi._shapes import equal_const_int, prod


def _to_integer(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: rounding(value).astype("int64")


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int) and exponent >= 0:
        return prod([base] * exponent)
    return te.power(sizes.real(base), sizes.real(exponent))


def _applied(op: ast.AST, *operands: Any) -> Any:
    """Applies an operator as script does, but with Python's meaning of `/` and `**`."""
    if isinstance(op, ast.Div):
        return sizes.real(operands[0]) / sizes.real(operands[1])
    return _power(*operands) if isinstance(op, ast.Pow) else apply(op, *operands)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": te.abs,
    **dict.fromkeys(["max", "torch.sym_max"], lambda *values: functools.reduce(te.max, values)),
    **dict.fromkeys(["min", "torch.sym_min"], lambda *values: functools.reduce(te.min, values)),
    "round": _to_integer(te.nearbyint),
    "math.ceil": _to_integer(te.ceil),
    "math.floor": _to_integer(te.floor),
    "math.trunc": _to_integer(te.trunc),
    "math.log2": lambda value: te.log2(sizes.real(value)),
    "torch._sym_sqrt": lambda value: te.sqrt(sizes.real(value)),
    "torch.sym_float": sizes.real,
}


def _condition(guard: str, known: Mapping[str, Any]) -> Any:
    """Parses a guard, which is Python source.

    `known` maps the source text of each size to its value.
    """

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name() | ast.Subscript() if ast.unparse(node) in known:
                return te.const(known[ast.unparse(node)], "int64")
            case ast.UnaryOp(op, operand):
                return _applied(op, value(operand))
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                return _applied(op, value(a), value(b))
            case ast.BoolOp(op, terms):
                return (te.all if isinstance(op, ast.And) else te.any)(*map(value, terms))
            case ast.IfExp(test, a, b):
                return te.if_then_else(value(test), value(a), value(b))
            case ast.Call(function, args, []) if ast.unparse(function) in _FUNCTIONS:
                return _FUNCTIONS[ast.unparse(function)](*map(value, args))
        return refuse(f"the program assumes {guard}, which cannot be checked")

    return value(ast.parse(guard, mode="eval").body)


def _examples(program: Any) -> list[Any]:
    return [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]


def _spellings(program: Any) -> Iterator[tuple[str, Any]]:
    """Yields each input under every name that a guard may use for it, such as `L['x']`."""
    kinds = (spec.kind for spec in program.graph_signature.input_specs)
    inputs = [
        x for x, kind in zip(_examples(program), kinds, strict=True) if kind == InputKind.USER_INPUT
    ]
    args, kwargs = program.example_inputs or program.call_spec.in_spec.unflatten(inputs)
    names = program.module_call_graph[0].signature.forward_arg_names or ()
    paths = [path for path, _ in _pytree.tree_leaves_with_path((args, kwargs))]
    for position, ((_, key, *rest), x) in enumerate(zip(paths, inputs, strict=True)):
        if isinstance(key, _pytree.MappingKey):
            roots = [f"[{key.key!r}]", f"['kwargs'][{key.key!r}]"]
        else:
            # The members of `*args` are named args_0, args_1 and so on.
            name = names[key.idx] if key.idx < len(names) else f"args_{key.idx}"
            stem, _, number = name.rpartition("_")
            roots = [f"[{name!r}]", f"[{stem!r}][{number}]"]
        yield f"L['flat_args'][{position}]", x
        yield from ((f"L{root}{_pytree.keystr(tuple(rest))}", x) for root in roots)


class _Assumptions:
    def __init__(self, program: Any) -> None:
        self._program = program
        self._sizes = [
            n.node
            for x in _examples(program)
            if isinstance(x, torch.Tensor)
            for n in x.shape
            if isinstance(n, torch.SymInt)
        ]
        # Each symbol's value in the example inputs. A symbol that is not itself an extent gets 2,
        # the least value that PyTorch traces for.
        self.symbols = {symbol.name: 2 for n in self._sizes for symbol in n.expr.free_symbols}
        self.symbols |= {n.expr.name: n.hint for n in self._sizes if n.expr.is_Symbol and n.hint}

    def guards(self) -> Iterator[str]:
        # These are the only guards that are saved with a program. Those on strides are skipped,
        # since strides do not affect values.
        for guard in self._program._guards_code:
            if ".stride()" not in guard and ".storage_offset()" not in guard:
                yield guard
        # The shape environment also has the guards that decomposing has added since the export.
        for environment in {n.shape_env for n in self._sizes}:
            for guard in environment.guards:
                test = environment.replace(guard.expr)
                if test.free_symbols and {s.name for s in test.free_symbols} <= self.symbols.keys():
                    yield PythonPrinter().doprint(test)
        for size, allowed in self._program.range_constraints.items():
            if size.is_Symbol and size.name in self.symbols:
                # A lower bound of 2 is PyTorch's default, and not a real constraint.
                if allowed.lower > 2:
                    yield f"{size} >= {allowed.lower}"
                if allowed.upper < 2**62:
                    yield f"{size} <= {allowed.upper}"

    def conditions(self, size_named: Callable[[str], Any]) -> dict[str, Any]:
        known = {name: size_named(name) for name in self.symbols}
        for name, x in _spellings(self._program) if self._program._guards_code else ():
            for d, n in enumerate(x.shape if isinstance(x, torch.Tensor) else ()):
                known[f"{name}.size()[{d}]"] = sizes.extent(n, size_named)
        return {guard: _condition(guard, known) for guard in self.guards()}

    def has_other_shapes(self, name: str, count: int) -> bool:
        """Whether the traced shapes are wrong when the size `name` has the value `count`.

        The other sizes keep their example values or, if a guard then fails, all take `count` too.
        """
        for counts in (self.symbols | {name: count}, dict.fromkeys(self.symbols, count)):
            try:
                conditions = self.conditions(counts.__getitem__).values()
            except ValueError:  # A guard divides by zero there, and so does not hold.
                continue
            if all(equal_const_int(te.const(test, "int32"), 1) for test in conditions):
                return _shapes_differ(self._program, counts)
        return False


def _shapes_differ(program: Any, counts: Mapping[str, int]) -> bool:
    """Runs the program on fake tensors, and compares each node's shape with the traced one."""

    def shape_of(example: Any) -> Any:
        return [sizes.plain(n, counts) for n in example.shape]

    def shapes(value: Any) -> Any:
        return [shape_of(x) for x in _pytree.tree_leaves(value) if isinstance(x, torch.Tensor)]

    def stand_in(example: torch.Tensor) -> Any:
        return torch.empty(shape_of(example), dtype=example.dtype)

    interpreter = torch.fx.Interpreter(program.graph_module, garbage_collect_values=False)
    with FakeTensorMode():
        try:
            inputs = _pytree.tree_map_only(torch.Tensor, stand_in, _examples(program))
            interpreter.run(*inputs, enable_io_processing=False)
        except Exception:
            pass  # PyTorch fails at these sizes. The nodes that did run are still compared.
    return any(
        shapes(node.meta["val"]) != shapes(value)
        for node, value in interpreter.env.items()
        if node.op == "call_function" and node.meta.get("val") is not None
    )


def require_assumptions(program: Any, graph: Graph) -> None:
    """Adds the program's guards to `graph`. The program must not have been decomposed."""
    assumptions = _Assumptions(program)
    for guard, condition in assumptions.conditions(graph.size).items():
        graph.require(condition, f"the program was exported for {guard}")
    # PyTorch traces as if no size were 0 or 1, and leaves no guard to say so. Yet at those
    # `squeeze` drops an axis, and `x[:2]` is shorter than 2.
    for name in assumptions.symbols:
        for count in (0, 1):
            if assumptions.has_other_shapes(name, count):
                graph.require(
                    graph.size(name) != count,
                    f"the program has other shapes where {name} is {count}: export it for that",
                )
