"""rfactor of a block whose condition keeps it in bounds."""

# ruff: noqa: F841, RUF059, SIM300
from tenloom import s_tir, te, tirx

TARGET = "llvm"
SCHEDULE = True


def function():
    t0 = te.placeholder([8, 3, 8], "int32", "t0")

    def formula(i0, i1):
        k0 = te.reduce_axis((0, 8), "k0")
        reduce = te.sum
        return reduce(
            tirx.Max(
                te.if_then_else(
                    (0 <= k0 + 2) & (k0 + 2 < 8),
                    te.if_then_else(
                        (0 <= k0 * 3 + 1) & (k0 * 3 + 1 < 8), t0[k0 * 3 + 1, i1, k0 + 2], 1
                    ),
                    1,
                ),
                k0,
            )
            - 1,
            [k0],
        )

    t1 = te.compute([8, 3], formula, "t1")

    def formula(i0, i1):
        k0 = te.reduce_axis((2, 5), "k0")

        def combine(*operands):
            [x_0, x_1], [y_0, y_1] = operands
            return [te.if_then_else(y_1 <= x_1, x_0, y_0), te.if_then_else(y_1 <= x_1, x_1, y_1)]

        reduce = te.comm_reducer(combine, lambda *dtypes: [-1, -2147483648])
        return reduce(
            [
                k0 - 2,
                tirx.Max(
                    te.if_then_else(
                        (0 <= i0 + 2) & (i0 + 2 < 3),
                        te.if_then_else(
                            (0 <= i1 + i0 + 1) & (i1 + i0 + 1 < 8), t1[i1 + i0 + 1, i0 + 2], 1
                        ),
                        1,
                    ),
                    te.if_then_else(
                        (0 <= i0) & (i0 < 8),
                        te.if_then_else((0 <= i0 + -1) & (i0 + -1 < 8), t0[i0 + -1, i1, i0], 1),
                        1,
                    ),
                )
                - 1,
            ],
            [k0],
        )

    t2_v0, t2_v1 = te.compute([8, 3], formula, "t2")
    params = [t0, t2_v0, t2_v1]
    sch = s_tir.Schedule(te.create_prim_func(params))
    b0, b1 = sch.get_child_blocks(block_or_loop="root")
    sch.transform_block_layout(block=b0, index_map=lambda i, j, k: [i * 16 + j, k])
    b2, b3 = sch.get_child_blocks(block_or_loop="root")
    (b4,) = sch.get_consumers(block=b2)
    l5, l6, l7 = sch.get_loops(block=b4)
    sch.compute_at(block=b2, loop=l5, preserve_unit_loops=True)
    b8, b9 = sch.get_child_blocks(block_or_loop="root")
    b10 = sch.cache_write(block=b9, write_buffer_index=0, storage_scope="local")
    b11, b12, b13 = sch.get_child_blocks(block_or_loop="root")
    b14 = sch.cache_write(block=b12, write_buffer_index=0, storage_scope="global")
    b15, b16, b17, b18 = sch.get_child_blocks(block_or_loop="root")
    l19, l20 = sch.get_loops(block=b17)
    l21, l22, l23 = sch.split(loop=l20, factors=[2, 1, None])
    b24, b25, b26, b27 = sch.get_child_blocks(block_or_loop="root")
    l28, l29, l30 = sch.get_loops(block=b24)
    l31, l32 = sch.split(loop=l30, factors=[None, 4])
    b33, b34, b35, b36 = sch.get_child_blocks(block_or_loop="root")
    l37, l38, l39 = sch.get_loops(block=b34)
    sch.unroll(loop=l39)
    b40, b41, b42, b43 = sch.get_child_blocks(block_or_loop="root")
    l44, l45, l46, l47 = sch.get_loops(block=b40)
    b48 = sch.rfactor(loop=l47, factor_axis=0)
    b49, b50, b51, b52, b53 = sch.get_child_blocks(block_or_loop="root")
    (b54,) = sch.get_producers(block=b52)
    l55, l56, l57 = sch.get_loops(block=b54)
    sch.reverse_compute_at(block=b52, loop=l55, preserve_unit_loops=True)
    return sch.mod["main"]
