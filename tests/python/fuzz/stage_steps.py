"""Random steps of the stage schedule."""

import functools

from fuzz import intrinsics
from fuzz.block_steps import FACTORS, pick
from tenloom import te, tirx


def _namesakes(s, name):
    return [stage for stage in s.stages if stage.origin_op.name == name]


def named(s, name, position=0):
    """How a saved program finds a stage."""
    return _namesakes(s, name)[position]


class Spelled:
    """An argument that prints as the call that makes it."""

    def __init__(self, module, function, *args):
        self.make = functools.partial(getattr(module, function), *args)
        self.text = f"{module.__name__.split('.')[-1]}.{function}({', '.join(map(repr, args))})"

    def __repr__(self):
        return self.text


class StageSteps:
    """Takes steps on a copy of `s`, which has taken those of `lines`."""

    def __init__(self, rng, s, lines):
        self.rng, self.s = rng, s.normalize()
        self.taken = list(lines)

    def lines(self):
        return self.taken

    def take(self, owner, step, *args, **options):
        words = [*map(self.text, args), *(f"{key}={value}" for key, value in options.items())]
        self.taken.append(f"{self.text(owner)}.{step}({', '.join(words)})")
        values = (x.make() if isinstance(x, Spelled) else x for x in args)
        return getattr(owner, step)(*values, **options)

    def text(self, value):
        match value:
            case te.Schedule():
                return "s"
            case te.Stage():
                name = value.origin_op.name
                position = _namesakes(self.s, name).index(value)
                return f"named(s, {name!r}{f', {position}' if position else ''})"
            case te.Tensor():
                return f"{self.text(self.s[value])}.origin_op.output({value.value_index})"
            case tirx.IterVar():
                return next(
                    f"{self.text(stage)}.leaf_iter_vars[{i}]"
                    for stage in self.s.stages
                    for i, leaf in enumerate(stage.leaf_iter_vars)
                    if leaf.same_as(value)
                )
            case list():
                return f"[{', '.join(map(self.text, value))}]"
        return repr(value)

    def stage(self, least=1, wanted=lambda stage: True):
        stages = [x for x in self.s.stages if not isinstance(x.op, te.PlaceholderOp)]
        return pick(self.rng, [x for x in stages if len(x.leaf_iter_vars) >= least and wanted(x)])

    def loop(self):
        stage = self.stage()
        return stage, self.rng.choice(stage.leaf_iter_vars)

    def on_a_loop(self, step, *args):
        stage, axis = self.loop()
        self.take(stage, step, axis, *args)

    def consumers(self, stage):
        return [
            x
            for x in self.s.stages
            if any(self.s[tensor] == stage for tensor in x.op.input_tensors)
        ]

    def split(self):
        stage, axis = self.loop()
        self.take(
            stage,
            "split",
            axis,
            **{self.rng.choice(["factor", "factor", "nparts"]): self.rng.choice(FACTORS)},
        )

    def tile(self):
        stage = self.stage(2)
        self.take(
            stage, "tile", *self.rng.sample(stage.leaf_iter_vars, 2), *self.rng.sample(FACTORS, 2)
        )

    def fuse(self):
        stage = self.stage(2)
        first = self.rng.randrange(len(stage.leaf_iter_vars) - 1)
        self.take(stage, "fuse", *stage.leaf_iter_vars[first : first + self.rng.choice([2, 2, 3])])

    def reorder(self):
        stage = self.stage(2)
        self.take(
            stage,
            "reorder",
            *self.rng.sample(stage.leaf_iter_vars, self.rng.randint(2, len(stage.leaf_iter_vars))),
        )

    def parallel(self):
        self.on_a_loop("parallel")

    def vectorize(self):
        stage, axis = self.loop()
        self.take(stage, "vectorize", self.rng.choice([axis, stage.leaf_iter_vars[-1]]))

    def unroll(self):
        stage = self.stage()
        self.take(stage, "unroll", stage.leaf_iter_vars[-1])

    def bind(self):
        stage, axis = self.loop()
        tag = self.rng.choice(["blockIdx.x", "threadIdx.x", "vthread"])
        self.take(stage, "bind", axis, Spelled(te, "thread_axis", tag))

    def pragma(self):
        self.on_a_loop("pragma", "auto_unroll_max_step", 4)

    def prefetch(self):
        stage, axis = self.loop()
        self.take(stage, "prefetch", pick(self.rng, stage.op.input_tensors), axis, 1)

    def set_scope(self):
        self.take(self.stage(0), "set_scope", "local")

    def compute_at(self):
        stage = self.stage(0, self.consumers)
        parent = self.rng.choice(self.consumers(stage))
        if self.rng.random() < 0.25:
            parent = self.rng.choice([parent, *self.consumers(parent)])
        self.take(stage, "compute_at", parent, pick(self.rng, parent.leaf_iter_vars))

    def compute_inline(self):
        self.take(self.stage(0, self.consumers), "compute_inline")

    def compute_root(self):
        self.take(self.stage(0), "compute_root")

    def cache_read(self):
        stage = self.stage(0)
        self.take(
            self.s,
            "cache_read",
            pick(self.rng, stage.op.input_tensors),
            self.rng.choice(["shared", "local"]),
            [stage],
        )

    def cache_write(self):
        self.take(
            self.s,
            "cache_write",
            self.stage(0).origin_op.output(0),
            self.rng.choice(["global", "local"]),
        )

    def rfactor(self):
        stage = self.stage(1, lambda stage: getattr(stage.op, "reduce_axis", ()))
        self.take(
            self.s,
            "rfactor",
            stage.origin_op.output(0),
            self.rng.choice(stage.leaf_iter_vars[-2:]),
            self.rng.choice([0, -1]),
        )

    def tensorize(self):
        stage = self.stage(1, lambda stage: "_add" in stage.op.name or "_matmul" in stage.op.name)
        is_product = "_matmul" in stage.op.name
        n = intrinsics.tile_size(
            self.rng, [axis.dom.extent for axis in stage.leaf_iter_vars[-3 if is_product else -1 :]]
        )
        outer, inner = zip(
            *(
                self.take(stage, "split", axis, n)
                for axis in stage.leaf_iter_vars[-3 if is_product else -1 :]
            ),
            strict=True,
        )
        inner = self.rng.sample(inner, len(inner))
        self.take(stage, "reorder", *self.rng.sample(outer, len(outer)), *inner)
        self.take(
            stage,
            "tensorize",
            inner[0],
            Spelled(intrinsics, "matmul", n, self.rng.random() < 0.5)
            if is_product
            else Spelled(intrinsics, "add", n),
        )

    KINDS = (
        ["split"] * 4
        + ["compute_at"] * 5
        + ["fuse", "reorder", "vectorize", "cache_read", "cache_write", "rfactor"] * 2
        + [
            "tile",
            "parallel",
            "unroll",
            "bind",
            "pragma",
            "prefetch",
            "set_scope",
            "compute_inline",
            "compute_root",
            "tensorize",
            "tensorize",
        ]
    )
