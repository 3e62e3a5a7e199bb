"""Runs samples through the backend, and says whose fault each difference from eager mode is."""

import dataclasses
import itertools
import math
import warnings
from unittest import mock

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree

from opinfo.samples import OPERATORS, copied, function_of, is_plain, samples_of, spoilt
from tenloom._models.aten.segment import Segment

# Samples in one graph, which share the fixed costs of compiling.
BATCH = 16
_TOLERANCES = {torch.bfloat16: 1.6e-2, torch.float16: 2e-3, torch.float64: 1e-7}


@dataclasses.dataclass
class Verdict:
    samples: int = 0  # That eager mode accepts, with those that hold NaN and infinities.
    compiles: bool = False  # Whether Tenloom got any of the work.
    pytorchs: int = 0  # Differences that PyTorch's own tracing makes as well.
    failures: list = dataclasses.field(default_factory=list)


def _is_of_floats(x):
    return isinstance(x, torch.Tensor) and is_plain(x) and x.is_floating_point()


def _with_gradients(function, inputs):
    leaves = [x.requires_grad_() for x in itertools.chain(*inputs) if _is_of_floats(x)]
    with torch.enable_grad():
        results = function(*itertools.chain(*inputs))
        ends = [y for y in _pytree.tree_leaves(results) if _is_of_floats(y) and y.requires_grad]
        # Heads that float32 holds exactly, and that are the same for a sample in any graph.
        heads = [(torch.arange(y.numel()).view(y.shape) * 5 % 13 / 4 - 1.375).to(y) for y in ends]
        torch.autograd.backward(ends, heads, inputs=leaves)
    gradients = [
        [torch.zeros_like(x) if x.grad is None else x.grad for x in own if x.requires_grad]
        for own in inputs
    ]
    return _pytree.tree_map_only(torch.Tensor, torch.detach, results), gradients


def _attempt(function, samples, prepare=copied):
    """For each sample its results and then its inputs as they are left, or else one exception.
    Gradients take the place of the inputs, if it is differentiated."""
    inputs = [list(map(prepare, sample.tensors)) for sample in samples]
    torch.default_generator.manual_seed(0)
    try:
        if samples[0].is_differentiated:
            results, inputs = _with_gradients(function, inputs)
        else:
            results = function(*itertools.chain(*inputs))
    except Exception as error:
        return error
    return [_pytree.tree_leaves(pair) for pair in zip(results, inputs, strict=True)]


def _copies(results):
    return [x.clone() for x in results] if isinstance(results, tuple | list) else results.clone()


def _materialised(sample):
    """A view that is a result is left to PyTorch, and so is tested through a copy."""
    results = _pytree.tree_leaves(function_of([sample])(*map(copied, sample.tensors)))
    if not results or not all(isinstance(x, torch.Tensor) and x._is_view() for x in results):
        return sample
    names = sample.names | {"copies": _copies}
    return dataclasses.replace(sample, call=f"copies({sample.call})", names=names)


def _in_double(tensor):
    """Compact too, since one of eager mode's kernels misreads strides."""
    wide = tensor.double() if tensor.is_floating_point() else tensor
    return wide.clone(memory_format=torch.contiguous_format) if is_plain(wide) else wide.clone()


def _dense(tensor):
    return tensor if is_plain(tensor) else tensor.to_dense()


def _difference(got, wanted, exact, has_values):
    """A float may also be as near as eager mode's is to what that gives in float64."""
    if not isinstance(wanted, torch.Tensor) or not isinstance(got, torch.Tensor):
        is_same = type(got) is type(wanted) and (got == wanted or (got != got and wanted != wanted))
        return None if is_same else f"{got!r} for {wanted!r}"
    if (got.dtype, got.shape, got.layout) != (wanted.dtype, wanted.shape, wanted.layout):
        return f"{got.dtype}{list(got.shape)} for {wanted.dtype}{list(wanted.shape)}"
    if not has_values:
        return None
    got, wanted = _dense(got), _dense(wanted)
    if wanted.is_floating_point() or wanted.is_complex():
        wide = torch.complex128 if wanted.is_complex() else torch.float64
        tolerance = _TOLERANCES.get(wanted.dtype, 2e-5)
        got, references, slack = got.to(wide), [wanted.to(wide)], min(tolerance, 1e-5)
        if isinstance(exact, torch.Tensor) and exact.shape == wanted.shape:
            references.append(_dense(exact).to(wide))
            errors = (references[0] - references[1]).abs().nan_to_num(0, 0)
            # A larger difference is no rounding, and excuses nothing.
            errors = errors[errors <= 0.1 * references[1].abs().clamp(min=1)]
            slack += 2 * errors.max().item() if errors.numel() else 0
        is_right = torch.stack([got.isclose(x, tolerance, slack, True) for x in references]).any(0)
    else:
        is_right = got == wanted
    if is_right.all():
        return None
    wrong = ~is_right
    return (
        f"{got[wrong][:4].tolist()} for {wanted[wrong][:4].tolist()}, at {int(wrong.sum())} places"
    )


class _Judge:
    def __init__(self, name, variant):
        self.verdict = Verdict()
        self._is_dynamic = variant == "dynamic"
        self._has_values = not OPERATORS[name].has_nondeterministic_output

    def _compiled(self, backend, rounds):
        """What each round of the same samples gives."""
        torch.compiler.reset()
        # After a break, the rest of a batch would be traced again for each sample.
        function = torch.compile(
            function_of(rounds[0]),
            backend=backend,
            fullgraph=len(rounds[0]) > 1,
            dynamic=False,
            options={"eager_dropout": True} if backend == "tenloom" else None,
        )
        results = []
        for samples in rounds:
            is_hopeless = results and isinstance(results[0], Exception)
            results.append(results[0] if is_hopeless else _attempt(function, samples, self._input))
        return results

    def _input(self, tensor):
        result = copied(tensor)
        if self._is_dynamic and is_plain(result):
            torch._dynamo.maybe_mark_dynamic(result, list(range(result.ndim)))
        return result

    def _differences(self, got, wanted, samples):
        """One for each sample, which is None where all agrees."""
        if isinstance(got, Exception):
            return [f"{type(got).__name__}: {str(got)[:300]}"] * len(wanted)
        return [
            self._first_difference(a, b, None)
            and self._first_difference(a, b, _exact(samples[d], samples[:d]))
            for d, (a, b) in enumerate(zip(got, wanted, strict=True))
        ]

    def _first_difference(self, got, wanted, exact):
        if len(got) != len(wanted):
            return f"{len(got)} results for {len(wanted)}"
        triples = zip(got, wanted, exact or wanted, strict=True)
        return next(filter(None, (_difference(*x, self._has_values) for x in triples)), None)

    def check(self, samples):
        rounds = [samples]
        # What a NaN does to the gradients of its neighbours is each kernel's own affair.
        harder = [x if x.is_differentiated else _accepted(spoilt(x)) or x for x in samples]
        if any(a is not b for a, b in zip(harder, samples, strict=True)):
            rounds.append(harder)
        ours = self._compiled("tenloom", rounds)
        if len(samples) > 1 and any(isinstance(x, Exception) for x in ours):
            before = len(self.verdict.failures)
            for sample in samples:
                self.check([sample])
            is_explained = len(self.verdict.failures) > before or any(
                isinstance(x, Exception) for x in self._compiled("aot_eager", rounds)
            )
            if not is_explained:
                error = next(x for x in ours if isinstance(x, Exception))
                self.verdict.failures.append(f"in one graph, {error!r:.400}")
            return
        peers = None
        for turn, (group, got) in enumerate(zip(rounds, ours, strict=True)):
            wanted = _attempt(function_of(group), group)
            for d, difference in enumerate(self._differences(got, wanted, group)):
                if turn > 0 and group[d] is samples[d]:
                    continue
                self.verdict.samples += 1
                if difference is None:
                    continue
                if turn > 0 and self._is_the_limit(group[d], got, d):
                    continue
                peers = peers or self._compiled("aot_eager", rounds)
                if self._fails_alike(got, peers[turn], d):
                    self.verdict.pytorchs += 1
                else:
                    label = " with NaN and infinities" * turn
                    self.verdict.failures.append(f"{group[d]}{label}: {difference}")

    def _fails_alike(self, got, peer, position):
        """Whether PyTorch's tracing alone raises too, or gives the same wrong answer."""
        if isinstance(got, Exception) or isinstance(peer, Exception):
            return isinstance(got, Exception) and isinstance(peer, Exception)
        return self._first_difference(got[position], peer[position], None) is None

    def _is_the_limit(self, sample, got, position):
        """Whether it differs only by infinities where eager mode has NaN, and eager mode tends to
        them as huge inputs grow. Which of the two comes out depends on the order of the terms."""
        if isinstance(got, Exception):
            return False
        wanted, limit = (_attempt(function_of([sample]), [sample], f) for f in (copied, _finite))
        if isinstance(limit, Exception):
            return False
        ours = list(map(_nan_for_limits, got[position], wanted[0], limit[0]))
        return self._first_difference(ours, wanted[0], _exact(sample)) is None


def _finite(tensor):
    return tensor.double().clamp(-1e100, 1e100) if _is_of_floats(tensor) else copied(tensor)


def _nan_for_limits(got, wanted, limit):
    if not _is_of_floats(got) or got.shape != wanted.shape:
        return got
    return got.masked_fill(got.isinf() & wanted.isnan() & (got == limit.to(got.dtype)), math.nan)


def _accepted(sample):
    """None unless eager mode runs it."""
    return (
        sample if sample and isinstance(_attempt(function_of([sample]), [sample]), list) else None
    )


def _exact(sample, earlier=()):
    """In float64, unless that draws other random numbers. One that draws any runs after the
    `earlier` samples of its graph. Attention is by its plain formula, since the fused kernel takes
    a short row of NaN for one that is all masked."""
    unused = torch.default_generator.manual_seed(0).get_state()
    _attempt(function_of([sample]), [sample])
    group = [sample] if torch.get_rng_state().equal(unused) else [*earlier, sample]
    _attempt(function_of(group), group)
    state = torch.get_rng_state()
    with sdpa_kernel(SDPBackend.MATH):
        results = _attempt(function_of(group), group, _in_double)
    return results[-1] if isinstance(results, list) and torch.get_rng_state().equal(state) else None


def judge(name, variant, most=None):
    """The verdict on all the operator's samples in one variant, or on `most` of them."""
    own = _Judge(name, variant)
    spy = mock.patch.object(Segment, "__init__", autospec=True, side_effect=Segment.__init__)
    with warnings.catch_warnings(), torch.no_grad(), torch.random.fork_rng([]), spy as segments:
        warnings.simplefilter("ignore")
        samples = list(map(_materialised, filter(_accepted, samples_of(name, variant, most))))
        for first in range(0, len(samples), BATCH):
            own.check(samples[first : first + BATCH])
    own.verdict.compiles = segments.called
    return own.verdict
