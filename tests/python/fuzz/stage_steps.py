"""Random steps of the stage schedule."""

from fuzz import intrinsics
from fuzz.block_steps import FACTORS, pick
from tenloom import te


class StageSteps:
    def __init__(self, rng, s):
        self.rng, self.s = rng, s

    def stage(self, least=1, wanted=lambda stage: True):
        stages = [x for x in self.s.stages if not isinstance(x.op, te.PlaceholderOp)]
        return pick(self.rng, [x for x in stages if len(x.leaf_iter_vars) >= least and wanted(x)])

    def loop(self):
        stage = self.stage()
        return stage, self.rng.choice(stage.leaf_iter_vars)

    def consumers(self, stage):
        return [
            x
            for x in self.s.stages
            if any(self.s[tensor] == stage for tensor in x.op.input_tensors)
        ]

    def split(self):
        stage, axis = self.loop()
        stage.split(
            axis, **{self.rng.choice(["factor", "factor", "nparts"]): self.rng.choice(FACTORS)}
        )

    def tile(self):
        stage = self.stage(2)
        stage.tile(*self.rng.sample(stage.leaf_iter_vars, 2), *self.rng.sample(FACTORS, 2))

    def fuse(self):
        stage = self.stage(2)
        first = self.rng.randrange(len(stage.leaf_iter_vars) - 1)
        stage.fuse(*stage.leaf_iter_vars[first : first + self.rng.choice([2, 2, 3])])

    def reorder(self):
        stage = self.stage(2)
        stage.reorder(
            *self.rng.sample(stage.leaf_iter_vars, self.rng.randint(2, len(stage.leaf_iter_vars)))
        )

    def parallel(self):
        te.Stage.parallel(*self.loop())

    def vectorize(self):
        stage, axis = self.loop()
        stage.vectorize(self.rng.choice([axis, stage.leaf_iter_vars[-1]]))

    def unroll(self):
        stage = self.stage()
        stage.unroll(stage.leaf_iter_vars[-1])

    def bind(self):
        te.Stage.bind(
            *self.loop(), te.thread_axis(self.rng.choice(["blockIdx.x", "threadIdx.x", "vthread"]))
        )

    def pragma(self):
        te.Stage.pragma(*self.loop(), "auto_unroll_max_step", 4)

    def prefetch(self):
        stage, axis = self.loop()
        stage.prefetch(pick(self.rng, stage.op.input_tensors), axis, 1)

    def set_scope(self):
        self.stage(0).set_scope("local")

    def compute_at(self):
        stage = self.stage(0, self.consumers)
        parent = self.rng.choice(self.consumers(stage))
        if self.rng.random() < 0.25:
            parent = self.rng.choice([parent, *self.consumers(parent)])
        stage.compute_at(parent, pick(self.rng, parent.leaf_iter_vars))

    def compute_inline(self):
        self.stage(0, self.consumers).compute_inline()

    def compute_root(self):
        self.stage(0).compute_root()

    def cache_read(self):
        stage = self.stage(0)
        self.s.cache_read(
            pick(self.rng, stage.op.input_tensors), self.rng.choice(["shared", "local"]), [stage.op]
        )

    def cache_write(self):
        self.s.cache_write(self.stage(0).origin_op.output(0), self.rng.choice(["global", "local"]))

    def rfactor(self):
        stage = self.stage(1, lambda stage: getattr(stage.op, "reduce_axis", ()))
        self.s.rfactor(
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
            *(stage.split(axis, n) for axis in stage.leaf_iter_vars[-3 if is_product else -1 :]),
            strict=True,
        )
        inner = self.rng.sample(inner, len(inner))
        stage.reorder(*self.rng.sample(outer, len(outer)), *inner)
        stage.tensorize(
            inner[0],
            intrinsics.matmul(n, self.rng.random() < 0.5) if is_product else intrinsics.add(n),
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
