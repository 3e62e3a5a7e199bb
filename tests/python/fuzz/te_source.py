"""Python that builds a graph of tensor expressions again."""

import ast

from tenloom import te, tirx

_INFIX = {
    **{"Add": "+", "Sub": "-", "Mul": "*", "FloorDiv": "//", "FloorMod": "%"},
    **{"And": "&", "Or": "|", "Xor": "^", "LT": "<", "LE": "<=", "EQ": "==", "NE": "!="},
}


def _name(tensor):
    return tensor.name.replace(".", "_")


def _list(items, text=None):
    return f"[{', '.join(map(text or _expr, items))}]"


def _expr(e):
    match e:
        case tirx.Var():
            return e.name
        case tirx.IntImm() if e.dtype == "int32":
            return f"({e.value})"
        case tirx.IntImm():
            return f"te.const({e.value}, '{e.dtype}')"
        case tirx.FloatImm():
            return f"te.const(float('{e.value}'), '{e.dtype}')"
        case tirx.Cast():
            return f"{_expr(e.value)}.astype('{e.dtype}')"
        case tirx.ProducerLoad():
            return f"{_name(e.producer)}[{', '.join(map(_expr, e.indices)) or '()'}]"
        case tirx.Call():
            return f"te.{e._field('op')}({', '.join(map(_expr, e.args))})"
        case tirx.Min() | tirx.Max():
            return f"tirx.{type(e).__name__}({_expr(e.a)}, {_expr(e.b)})"
    return f"({_expr(e.a)} {_INFIX[type(e).__name__]} {_expr(e.b)})"


def _reducer(combiner):
    first = combiner.result[0]
    name = {tirx.Add: "sum", tirx.Min: "min", tirx.Max: "max"}.get(type(first))
    if name and first.a.same_as(combiner.lhs[0]) and first.b.same_as(combiner.rhs[0]):
        return [f"reduce = te.{name}"]
    several = len(combiner.result) > 1
    lhs, rhs, result, identity = (
        _list(part) if several else _expr(part[0])
        for part in (combiner.lhs, combiner.rhs, combiner.result, combiner.identity_element)
    )
    return [
        f"def combine(*operands): {lhs}, {rhs} = operands; return {result}",
        f"reduce = te.comm_reducer(combine, lambda *dtypes: {identity})",
    ]


def _formula(op):
    several = op.num_outputs > 1
    first = op.body[0]
    if not op.reduce_axis:
        return [f"return {_list(op.body) if several else _expr(first)}"]
    lines = [
        f"{k.var.name} = te.reduce_axis(({_expr(k.dom.min)}, {_expr(_end(k))}), {k.var.name!r})"
        for k in op.reduce_axis
    ]
    terms = _list(first.source) if several else _expr(first.source[0])
    axes = _list(k.var for k in op.reduce_axis)
    where = "" if isinstance(first.condition, tirx.IntImm) else f", where={_expr(first.condition)}"
    return [*lines, *_reducer(first.combiner), f"return reduce({terms}, {axes}{where})"]


def _end(axis):
    begin, extent = axis.dom.min, axis.dom.extent
    is_difference = isinstance(extent, tirx.Sub) and extent.b.same_as(begin)
    return extent.a if is_difference else begin + extent


def _definition(op):
    first = op.output(0)
    names = ", ".join(_name(op.output(i)) for i in range(op.num_outputs))
    if isinstance(op, te.PlaceholderOp):
        return f"{names} = te.placeholder({_list(first.shape)}, '{first.dtype}', {op.name!r})"
    if isinstance(op, te.ScanOp):
        parts = (_list(part, _name) for part in (op.init, op.update, op.state_placeholder))
        return f"{names} = te.scan({', '.join(parts)}, name={op.name!r})"
    head = f"def formula({', '.join(axis.var.name for axis in op.axis)}):"
    made = f"{names} = te.compute({_list(first.shape)}, formula, {op.name!r})"
    return "\n    ".join([head, *_formula(op)]) + f"\n{made}"


def te_source(params, sizes):
    """Statements that set `params` to such a list of tensors and sizes. Each needs its own name."""
    tensors = [x for x in params if isinstance(x, te.Tensor)]
    lines = [f"{size.name} = te.var({size.name!r})" for size in sizes]
    lines += [_definition(s.op) for s in te.create_schedule([x.op for x in tensors]).stages]
    lines.append(f"params = {_list(params, _name)}")
    return ast.unparse(ast.parse("\n".join(lines)))
