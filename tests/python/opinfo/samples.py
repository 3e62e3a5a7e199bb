"""The samples of PyTorch's OpInfo database, in each variant."""

import dataclasses
import itertools
import math
import random
import re
import warnings

import torch
from torch.testing._internal import common_methods_invocations

OPERATORS = {op.full_name: op for op in common_methods_invocations.op_db}

# The judge seeds the generator itself, and Dynamo would stop at the database's way of doing it.
common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

_INTEGERS = [torch.int64, torch.int32, torch.uint8, torch.int8, torch.bool]
# The dtypes of each, of which the first that the operator takes is used. Floats are also run with
# NaN and infinities, which needs no further compiling.
VARIANTS = {
    "float32": [torch.float32, torch.int64, torch.complex64],
    "bfloat16": [torch.bfloat16],
    "integers": _INTEGERS,
    "strided": [torch.float32, torch.int64],
    "dynamic": [torch.float32, torch.int64],
    "gradients": [torch.float32],
}


@dataclasses.dataclass
class Sample:
    number: int
    tensors: list
    # A call, as text with a field for each tensor, and the values that it names.
    call: str
    names: dict
    is_differentiated: bool = False

    def with_tensors(self, change):
        return dataclasses.replace(self, tensors=list(map(change, self.tensors)))

    def __str__(self):
        tensors = (f"{x.dtype}{list(x.shape)}".removeprefix("torch.") for x in self.tensors)
        return f"{self.number}, {self.call.format(*tensors)}"


def function_of(samples):
    """Takes all their tensors, and gives each one's result. It is written out as straight code,
    which Dynamo traces several times faster than it does loops and closures."""
    names = [[f"x{d}_{k}" for k in range(len(each.tensors))] for d, each in enumerate(samples)]
    calls = (each.call.format(*own) for each, own in zip(samples, names, strict=True))
    scope = {name: value for each in samples for name, value in each.names.items()}
    return eval(f"lambda {', '.join(itertools.chain(*names))}: [{', '.join(calls)}]", scope)


def is_plain(tensor):
    return tensor.layout == torch.strided and not tensor.is_nested


def _by_value(op):
    """Unless a sort is stable, PyTorch leaves open which of equal elements a position names. So the
    elements that they name are compared."""

    def call(x, *args, **options):
        results = op.op(x, *args, **options)
        if options.get("stable") or x.ndim == 0:
            return results
        rest = args[1:] if op.name == "topk" else args
        dim = rest[0] if rest else options.get("dim", -1)
        if op.name == "argsort":
            return x.gather(dim, results)
        return results[0], x.gather(dim, results[1])

    return call


def _sample(op, number, given):
    may_tie = op.name in ("sort", "argsort", "topk")
    tensors, names = [], {"op": _by_value(op) if may_tie else op.op}

    def text(value):
        if type(value) in (list, tuple):
            items = "".join(f"{text(item)}, " for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, torch.Tensor):
            tensors.append(value)
            return "{}"
        if type(value) in (int, bool, str, type(None)) or (
            type(value) is float and math.isfinite(value)
        ):
            return repr(value)
        name = re.sub(r"\W", "_", f"_{value!s:.20}_{id(value):x}")
        names[name] = value
        return name

    args = [*map(text, (given.input, *given.args))]
    args += [f"{key}={text(value)}" for key, value in given.kwargs.items()]
    return Sample(number, tensors, f"op({', '.join(args)})", names)


def _strided(tensor):
    """The same values at an offset, with gaps between them, and with the axes in reverse order."""
    if not is_plain(tensor) or tensor.ndim == 0:
        return tensor
    memory = tensor.new_zeros([*reversed(tensor.shape), 2])
    return memory[..., 1].permute(*reversed(range(tensor.ndim))).copy_(tensor)


def copied(tensor):
    """A copy of the tensor with the whole of its storage, which some operators read."""
    if not is_plain(tensor):
        return tensor.clone()
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def spoilt(sample):
    """The sample with a NaN or an infinity in place of a few floats of some of its tensors."""
    chance = random.Random(sample.number)
    floats = [x for x in sample.tensors if is_plain(x) and x.is_floating_point() and x.numel()]
    chosen = chance.sample(floats, chance.randint(1, len(floats))) if floats else []

    def spoil(tensor):
        if not any(tensor is x for x in chosen):
            return tensor
        result = copied(tensor)
        for value in chance.sample([math.nan, math.inf, -math.inf], chance.randint(1, 3)):
            result[tuple(map(chance.randrange, tensor.shape))] = value
        return result

    return sample.with_tensors(spoil) if chosen else None


def samples_of(name, variant, most=None):
    """All that the operator has, or a seeded choice of `most`."""
    op, chance = OPERATORS[name], random.Random(f"{name} {variant}")
    dtypes = [dtype for dtype in VARIANTS[variant] if dtype in op.supported_dtypes("cpu")]
    # Each sample of integers is taken in one dtype, and they take turns.
    dtypes = dtypes if variant == "integers" else dtypes[:1]
    samples = []
    for turn, dtype in enumerate(dtypes):
        torch.manual_seed(0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            given = list(enumerate(op.sample_inputs("cpu", dtype, set_seed=False)))
        samples += [_sample(op, *pair) for pair in given[turn % max(len(given), 1) :: len(dtypes)]]
    if most is not None and len(samples) > most:
        samples = sorted(chance.sample(samples, most), key=lambda sample: sample.number)
    if variant == "gradients":
        samples = samples if op.supports_autograd else []
        return [dataclasses.replace(sample, is_differentiated=True) for sample in samples]
    return (
        [sample.with_tensors(_strided) for sample in samples] if variant == "strided" else samples
    )
