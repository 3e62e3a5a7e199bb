"""Intrinsics for the fuzzer's sums and matrix products, whose code is plain loops."""

import functools

from tenloom import s_tir, te, tirx
from tenloom._compat import ir_builder


def tile_size(rng, extents):
    """A size that divides all the extents, or 2 if there is none."""
    dividing = [
        n for n in (2, 3, 4) if all(getattr(extent, "value", 1) % n == 0 for extent in extents)
    ]
    return rng.choice(dividing or [2])


def _loops(shape, emit):
    builder = ir_builder.create()

    def nest(point):
        if len(point) == len(shape):
            return builder.emit(emit(*point))
        # Backwards, so that it is not just the loops that it replaces.
        with builder.for_range(0, shape[len(point)]) as i:
            nest([*point, shape[len(point)] - 1 - i])

    nest([])
    return builder.get()


@functools.cache
def add(n):
    x, y = (te.placeholder((n,), "int32") for _ in range(2))
    total = te.compute((n,), lambda i: x[i] + y[i])
    return te.decl_tensor_intrin(
        total.op, lambda ins, outs: _loops([n], lambda i: outs[0].vstore(i, ins[0][i] + ins[1][i]))
    )


@functools.cache
def matmul(n, has_reset):
    x, y = (te.placeholder((n, n), "int32") for _ in range(2))
    k = te.reduce_axis((0, n))
    product = te.compute((n, n), lambda i, j: te.sum(x[i, k] * y[k, j], k))

    def parts(ins, outs):
        (a, b), (c,) = ins, outs
        reset = _loops([n, n], lambda i, j: c.vstore([i, j], 0))
        update = _loops([n, n, n], lambda i, j, k: c.vstore([i, j], c[i, j] + a[i, k] * b[k, j]))
        return tirx.SeqStmt([reset, update]), reset if has_reset else None, update

    return te.decl_tensor_intrin(product.op, parts)


@functools.cache
def registered(kind, n):
    """Registers an intrinsic with the block schedule, and returns its name. That of a matrix
    product describes only the update."""
    declared = add(n) if kind == "add" else matmul(n, True)
    description = te.create_prim_func([*declared.inputs, declared.op.output(0)])
    if kind == "matmul":
        s = s_tir.Schedule(description)
        s.decompose_reduction("compute", s.get_loops("compute")[0])
        description = tirx.PrimFunc(description.params, s.mod["main"].body.seq[1])
    code = declared.body if kind == "add" else declared.reduce_update
    s_tir.TensorIntrin.register(
        f"fuzz_{kind}_{n}", description, tirx.PrimFunc(declared.buffers, code)
    )
    return f"fuzz_{kind}_{n}"
