"""Random steps of the block schedule. Each chooses among the likely places, legal or not."""

import re

from fuzz import intrinsics
from tenloom.s_tir import IndexMap
from tenloom.s_tir._trace import Instruction, Trace, _handles_in

FACTORS = [1, 2, 2, 3, 4, 4, 5, 8]
MAPS = {
    1: [
        lambda i: [i // 4, i % 4],
        lambda i: [i % 3, i // 3],
        lambda i: [i + 2],
        lambda i: [i // 2],
    ],
    2: [
        lambda i, j: [j, i],
        lambda i, j: [j // 4, i, j % 4],
        lambda i, j: [i * 16 + j],
        lambda i, j: [i + j],
        lambda i, j: [i // 2, j // 2, i % 2, j % 2],
    ],
    3: [
        lambda i, j, k: [k, i, j],
        lambda i, j, k: [i, k // 2, j, k % 2],
        lambda i, j, k: [i * 16 + j, k],
    ],
}


class NothingToDo(Exception):
    """The program has no place for such a step."""


def pick(rng, items):
    if not items:
        raise NothingToDo
    return rng.choice(list(items))


class BlockSteps:
    """Takes steps on a copy of `s`, which has taken those of `lines`."""

    def __init__(self, rng, s, lines):
        self.rng, self.s = rng, s.copy()
        self.failed = []

    def lines(self):
        """The steps as Python, without the look-ups whose results no step uses."""
        kept, needed = [], set()
        for step in reversed(self.s.trace.insts + self.failed):
            if not step.name.startswith("get_") or needed.intersection(_handles_in(step.result)):
                kept.insert(0, step)
                needed.update(_handles_in([*step.variadic, *step.arguments.values()]))
        lines = Trace(kept).as_python()
        intrinsic = r"'fuzz_(\w+)_(\d+)'"
        return [re.sub(intrinsic, r"intrinsics.registered('\1', \2)", line) for line in lines]

    def take(self, step, *args):
        """Applies a step, and records it if it fails, since the schedule's own trace would lack
        it."""
        self.failed = [Instruction(step, {}, args, None)]
        result = getattr(self.s, step)(*args)
        self.failed = []
        return result

    def blocks(self):
        found = self.s.get_child_blocks("root")
        for block in found:
            found += self.s.get_child_blocks(block)
        return found

    def block(self, wanted=lambda block: True):
        return pick(self.rng, [block for block in self.blocks() if wanted(block)])

    def loops(self, least=1):
        return self.s.get_loops(self.block(lambda block: len(self.s.get_loops(block)) >= least))

    def index_map(self, rank):
        return IndexMap.from_func(pick(self.rng, MAPS.get(rank)), rank)

    def split(self):
        factors = [self.rng.choice(FACTORS) for _ in range(self.rng.choice([2, 2, 2, 3]))]
        if self.rng.random() < 0.95:
            factors[self.rng.choice([0, 0, 0, -1])] = None
        self.take("split", self.rng.choice(self.loops()), factors)

    def fuse(self):
        loops = self.loops(2)
        first = self.rng.randrange(len(loops) - 1)
        self.take("fuse", *loops[first : first + self.rng.choice([2, 2, 3])])

    def reorder(self):
        loops = self.loops(2)
        self.take("reorder", *self.rng.sample(loops, self.rng.randint(2, len(loops))))

    def parallel(self):
        loops = self.loops()
        self.take("parallel", self.rng.choice([loops[0], *loops]))

    def vectorize(self):
        loops = self.loops()
        self.take("vectorize", self.rng.choice([loops[-1]] * 4 + loops))

    def unroll(self):
        self.take("unroll", self.loops()[-1])

    def bind(self):
        self.take(
            "bind",
            self.rng.choice(self.loops()),
            self.rng.choice(["blockIdx.x", "threadIdx.x", "vthread"]),
        )

    def annotate(self):
        self.take(
            "annotate",
            self.rng.choice([self.block(), *self.loops(0)]),
            "note",
            self.rng.choice([1, "a", [2.5, True]]),
        )

    def compute_at(self):
        block = self.block(self.s.get_consumers)
        loop = pick(self.rng, self.s.get_loops(self.rng.choice(self.s.get_consumers(block))))
        self.take("compute_at", block, loop, self.rng.random() < 0.5)

    def reverse_compute_at(self):
        block = self.block(self.s.get_producers)
        loops = self.s.get_loops(self.s.get_producers(block)[-1])
        self.take(
            "reverse_compute_at", block, pick(self.rng, loops[:2] + loops), self.rng.random() < 0.5
        )

    def compute_inline(self):
        self.take("compute_inline", self.block(self.s.get_consumers))

    def reverse_compute_inline(self):
        self.take("reverse_compute_inline", self.block(self.s.get_producers))

    def cache_read(self):
        self.take(
            "cache_read",
            self.block(),
            self.rng.choice([0, 0, 0, 1]),
            self.rng.choice(["global", "local"]),
        )

    def cache_write(self):
        self.take("cache_write", self.block(), 0, self.rng.choice(["global", "local"]))

    def decompose_reduction(self):
        block = self.block(lambda block: self.s.get(block).init)
        self.take("decompose_reduction", block, pick(self.rng, self.s.get_loops(block)))

    def rfactor(self):
        loops = self.s.get_loops(self.block(lambda block: self.s.get(block).init))
        self.take("rfactor", pick(self.rng, loops[-2:] + loops[-1:]), self.rng.choice([0, -1]))

    def transform_layout(self):
        """Transforms only a temporary, since a parameter's layout would change the call."""
        outputs = {block._place for block in self.s.get_output_blocks("root")}
        block = self.block(
            lambda block: block._place not in outputs and not self.s.get_child_blocks(block)
        )
        buffer = self.s._buffer(block, ("write", 0))
        if buffer in self.s.mod["main"].params:
            raise NothingToDo
        self.take("transform_layout", block, ("write", 0), self.index_map(len(buffer.shape)))

    def transform_block_layout(self):
        block = self.block()
        self.take("transform_block_layout", block, self.index_map(len(self.s.get(block).iter_vars)))

    def blockize(self):
        self.take("blockize", self.rng.choice(self.loops()))

    def tensorize(self):
        s = self.s
        block = self.block(
            lambda block: s.get(block).name_hint.endswith(("_add", "_matmul", "_matmul_update"))
        )
        loops = s.get_loops(block)
        kind = "matmul" if "_matmul" in s.get(block).name_hint else "add"
        n = intrinsics.tile_size(
            self.rng, [s.get(loop).extent for loop in loops[-3 if kind == "matmul" else -1 :]]
        )
        if len(loops) < (3 if kind == "matmul" else 1):
            raise NothingToDo
        outer, inner = zip(
            *(
                self.take("split", loop, [None, n])
                for loop in loops[-3 if kind == "matmul" else -1 :]
            ),
            strict=True,
        )
        self.take("reorder", *outer, *self.rng.sample(inner, len(inner)))
        top = s.get_loops(block)[-len(inner)]
        self.take(
            "tensorize",
            self.take("blockize", top) if self.rng.random() < 0.3 else top,
            intrinsics.registered(kind, n),
        )

    KINDS = (
        ["split"] * 5
        + ["compute_at"] * 4
        + ["reverse_compute_at"] * 3
        + ["fuse", "reorder", "vectorize", "cache_read", "cache_write"] * 2
        + [
            "parallel",
            "unroll",
            "bind",
            "annotate",
            "compute_inline",
            "reverse_compute_inline",
            "decompose_reduction",
            "rfactor",
        ]
        + ["transform_layout", "transform_block_layout", "blockize", "tensorize", "tensorize"]
    )
