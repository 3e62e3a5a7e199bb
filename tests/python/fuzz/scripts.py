"""Random scripts that update their buffers in place, whatever their axes claim to be.

The reference is the same statements, run by Python on NumPy's arrays.
"""

import numpy as np

from tenloom.script import from_source

PARAMETERS = ["A", "B", "C"]


class Script:
    def __init__(self, rng):
        self.rng = rng
        self.n = rng.choice([3, 4, 5, 6, 8])
        self.buffers = list(PARAMETERS)
        shape = f'({self.n}, {self.n}), "int32"'
        self.script = [
            "@T.prim_func",
            f"def main({', '.join(f'{name}: T.Buffer({shape})' for name in PARAMETERS)}):",
        ]
        self.python = []
        self.script += [f"    {name} = T.alloc_buffer({shape})" for name in "XY"]
        self.blocks = 0
        for _ in range(rng.randint(1, 4)):
            self.nest()
        self.function = from_source("\n".join(self.script))
        data = np.random.default_rng(rng.getrandbits(32))
        self.inputs = [data.integers(-4, 5, (self.n, self.n), "int32") for _ in PARAMETERS]
        arrays = {
            name: x.copy() for name, x in zip("ABCXY", self.inputs + self.inputs[:2], strict=True)
        }
        with np.errstate(over="ignore"):
            exec("\n".join(self.python), {}, arrays)
        self.expected = [arrays[name] for name in PARAMETERS]

    def element(self, buffer, axes, is_plain):
        rng = self.rng
        if is_plain:
            return f"{buffer}[{axes[0]}, {axes[1]}]"
        forms = ["{a}"] * 5 + [
            "({a} + 1) % {n}",
            "max({a} - 1, 0)",
            "{n} - 1 - {a}",
            "{a} // 2",
            "0",
            "A[{a}, 0] % {n}",
        ]
        subscripts = (rng.choice(forms).format(a=a, n=self.n) for a in rng.sample(axes, 2))
        return f"{buffer}[{', '.join(subscripts)}]"

    def both(self, depth, script, python=None):
        self.script.append("    " * (depth + 1) + script)
        self.python.append("    " * depth + (python or script))

    def nest(self):
        rng = self.rng
        reduces = rng.random() < 0.3
        loops = rng.sample(["i", "j"], 2)
        if reduces:
            loops.insert(rng.choice([0, 1, 2, 2, 2]), "k")
        mode = rng.choice(["range"] * 8 + ["T.parallel", "T.vectorized"])
        special = rng.choice(loops)
        ragged = rng.choice(loops) if rng.random() < 0.2 else None
        for depth, loop in enumerate(loops):
            extent = self.n
            if loop == ragged:
                # It is read once, from a buffer that the loop may write.
                extent = f"{rng.choice(PARAMETERS)}[{loops[0] if depth else 0}, 1] % {self.n} + 1"
            self.both(
                depth,
                f"for {loop} in {mode if loop == special else 'range'}({extent}):",
                f"for {loop} in range({extent}):",
            )
        count = rng.choice([1, 1, 1, 2])
        for _ in range(count):
            self.block(len(loops), reduces, may_define=count == 1 and ragged in (None, "k"))

    def block(self, depth, reduces, may_define):
        rng = self.rng
        axes = ["vi", "vj", "vk"][: 2 + reduces]
        fresh = [name for name in "XY" if name not in self.buffers]
        is_new = may_define and fresh and rng.random() < 0.6
        target = fresh[0] if is_new else rng.choice(self.buffers)
        readable = [b for b in self.buffers if b != target or not reduces]
        a, b = (self.element(rng.choice(readable), axes, rng.random() < 0.5) for _ in range(2))
        written = self.element(target, axes[:2], is_new or reduces or rng.random() < 0.75)
        self.blocks += 1
        self.both(depth, f'with T.sblock("b{self.blocks}"):', "if True:")
        names = ", ".join(axis[1] for axis in axes)
        self.both(
            depth + 1,
            f'{", ".join(axes)} = T.axis.remap("{"SSR"[: len(axes)]}", [{names}])',
            f"{', '.join(axes)} = {names}",
        )
        if not is_new and not reduces and rng.random() < 0.15:
            self.both(depth + 1, "T.where(i + j != 2)", "if i + j != 2:")
            self.script.append("    " * (depth + 2) + f"{written} = {a} * 3 + {b}")
            self.python.append("    " * (depth + 2) + f"{written} = {a} * 3 + {b}")
            return
        if reduces and (is_new or rng.random() < 0.7):
            self.both(depth + 1, "with T.init():", "if vk == 0:")
            self.both(depth + 2, f"{written} = 1")
        step = rng.choice([f"{written} + {a} * {b}"] * 4 + [f"{written} * 3 + {a}"])
        self.both(depth + 1, f"{written} = {step if reduces else f'{a} * 3 + {b}'}")
        if is_new:
            self.buffers.append(target)
