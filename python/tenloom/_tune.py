"""Autotuning: a hill climb that scales the machine model's figures, and times the results."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import statistics
import time
import timeit
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tenloom import _core, error, tirx
from tenloom._compile import compile, target_or_default
from tenloom._models.model import Model
from tenloom.runtime._tensor import as_tensor
from tenloom.target import Target, TargetLike

# The factors, in percent, by which one step of the search scales one figure of the machine model.
_SCALES = (25, 50, 75, 150, 200, 400)
# A smaller speedup than this is as likely to be noise.
_MIN_SPEEDUP = 1.03
_ROUNDS = 7
_TURN_MS = 2

# The shares of the time budget by which the first trials, and their repetitions, must end.
_SCREENING_SHARE, _CONFIRMING_SHARE = 0.8, 1
_CONFIRMED_CANDIDATES = 3

# The scale of each figure of the machine model, in percent. A missing figure is at 100.
Settings = dict[str, int]


class _Trial(NamedTuple):
    speedup: float
    settings: Settings


def _with(func: tirx.PrimFunc, settings: Settings) -> tirx.PrimFunc:
    return func.with_attr("tenloom.tuning", settings)


def _neighbours(settings: Settings) -> Iterator[Settings]:
    """The settings that differ from these in one figure, with the smallest changes first."""
    for percent in sorted(_SCALES, key=lambda scale: max(scale / 100, 100 / scale)):
        for name in _core.tunable_figures():
            yield {**settings, name: max(settings.get(name, 100) * percent // 100, 1)}


def _example_arguments(func: tirx.PrimFunc) -> list[Any]:
    """Random floats. Booleans are false, and integers are zeros, which are valid subscripts."""
    arguments = []
    for param in func.params:
        if not isinstance(param, tirx.Buffer) or not all(
            isinstance(n, tirx.IntImm) for n in param.shape
        ):
            raise error.ValueError(
                f"tune: {param.name!r} has no fixed shape: pass a typical call's `args`"
            )
        values = np.random.default_rng(0).uniform(
            0.1, 0.9, [n.value for n in param._field("shape")]
        )
        if param.dtype == "bool":
            values = np.zeros_like(values)
        arguments.append(np.asarray(values).astype(param.dtype))
    return arguments


def _copies(args: Sequence[Any]) -> list[Any]:
    return [np.array(x) if isinstance(x, np.ndarray) else x for x in args]


def _gain(
    func: tirx.PrimFunc, target: Target, args: Sequence[Any] | None, old: Settings, new: Settings
) -> float:
    """The speedup of `new` over `old`. Both are timed alternately, on the worker that runs this."""
    arguments = _example_arguments(func) if args is None else _copies(args)
    kernels = [compile(_with(func, settings), target) for settings in (old, new)]
    before, after = (
        k.time_evaluator(k.entry_name, number=1, min_repeat_ms=_TURN_MS) for k in kernels
    )
    return statistics.median(
        before(*arguments).mean / after(*arguments).mean for _ in range(_ROUNDS)
    )


def _model_gain(model: Model, args: Sequence[Any], old: Settings, new: Settings) -> float:
    function, _ = model._compiled_from("tuned")
    before, after = (
        model._recompiled(_with(function, s)) if s else model.session() for s in (old, new)
    )

    def seconds(candidate: Model) -> float:
        """Times one call from the initial state, since state such as a KV cache would fill up."""
        candidate.reset_state()
        inputs = _copies(args)
        return timeit.timeit(lambda: candidate._invoke(*inputs), number=1)

    return statistics.median(seconds(before) / seconds(after) for _ in range(3 * _ROUNDS))


def _trials(
    trial: Callable[[Settings], float],
    candidates: list[Settings],
    executor: concurrent.futures.Executor | None,
    deadline: float,
) -> Generator[_Trial, None, None]:
    if executor is None:
        # The trials run on the caller's thread, where Ctrl-C can interrupt them.
        for candidate in candidates:
            if time.monotonic() < deadline:
                yield _Trial(trial(candidate), candidate)
        return
    futures = {executor.submit(trial, settings): settings for settings in candidates}
    try:
        with contextlib.suppress(concurrent.futures.TimeoutError):
            timeout = max(deadline - time.monotonic(), 0)
            for done in concurrent.futures.as_completed(futures, timeout):
                yield _Trial(done.result(), futures[done])
    finally:
        for future in futures:
            future.cancel()


class _Search:
    def __init__(
        self,
        gain: Callable[[Settings, Settings], float],
        code_of: Callable[[Settings], Hashable],
        executor: concurrent.futures.Executor | None,
        seconds: float,
        bar: Any,
    ) -> None:
        self._gain, self._code_of = gain, code_of
        self._executor, self._bar = executor, bar
        self._start = time.monotonic()
        self._seconds = seconds
        self._seen: set[Hashable] = set()
        self.best: Settings = {}
        self._is_new(self.best)

    def _is_new(self, settings: Settings) -> bool:
        """Whether these settings give code that has not been seen. Many give the same loops."""
        count = len(self._seen)
        self._seen.add(self._code_of(settings))
        return len(self._seen) > count

    def _winners(self, candidates: list[Settings], share: float) -> list[Settings]:
        """The candidates that beat the best so far, fastest first. Trials stop once `share` of the
        time budget has passed."""
        trial = functools.partial(self._gain, self.best)
        deadline = self._start + self._seconds * share
        faster = []
        with contextlib.closing(_trials(trial, candidates, self._executor, deadline)) as results:
            for result in results:
                if result.speedup > _MIN_SPEEDUP:
                    faster.append(result)
                self._bar.update(min(time.monotonic() - self._start, self._seconds) - self._bar.n)
        return [each.settings for each in sorted(faster, key=lambda each: -each.speedup)]

    def improve(self) -> bool:
        """Moves to the fastest neighbour that wins two trials, and returns whether there is one."""
        untried = list(filter(self._is_new, _neighbours(self.best)))
        promising = self._winners(untried, _SCREENING_SHARE)
        confirmed = self._winners(promising[:_CONFIRMED_CANDIDATES], _CONFIRMING_SHARE)
        if confirmed:
            self.best = confirmed[0]
        return bool(confirmed)


def _best(
    gain: Callable[[Settings, Settings], float],
    code_of: Callable[[Settings], Hashable],
    executor: concurrent.futures.Executor | None,
    seconds: float,
    progress: bool,
) -> Settings:
    from tqdm import tqdm

    layout = "tuning {bar} {n:.1f} of {total:.1f} s"
    with tqdm(total=seconds, bar_format=layout, disable=not progress) as bar:
        search = _Search(gain, code_of, executor, seconds, bar)
        while search.improve():
            pass
    return search.best


def _tuned_model(
    model: Model, args: Sequence[Any] | None, search: Callable[..., Settings]
) -> Model:
    function, code = model._compiled_from("tuned")
    if args is None:
        raise error.ValueError("tune: a model needs a typical call's inputs as `args`")
    inputs = [as_tensor(x).numpy() for x in model._in_order(args, {})]
    model.session()._invoke(*_copies(inputs))
    best = search(functools.partial(_model_gain, model, inputs), lambda s: frozenset(s.items()))
    winner = _with(function, best)
    _core.remember_tuning(function, code.target, winner)
    tuned = model._recompiled(winner)
    tuned._sources = model._sources
    return tuned


def tune(
    func: tirx.PrimFunc | Model,
    seconds: float = 10,
    *,
    target: TargetLike | None = None,
    args: Sequence[Any] | None = None,
    executor: concurrent.futures.Executor | None = None,
    progress: bool = True,
) -> Any:
    """Times schedules near the automatic one, and gives the fastest, compiled.

    The cache keeps the winner, so that `compile(func)` gives it from then on.

    Args:
        func: A function that nobody has scheduled, or a model, which gives a model.
        seconds: The approximate time budget.
        target: As for `compile`. The workers must be able to run it.
        args: The arguments of a typical call, which are copied. By default they are random.
        executor: Runs the trials, such as a Dask client's `get_executor()`. Trials that share a
            machine disturb each other. By default they run here, one at a time.
        progress: Whether to show a bar.
    """
    is_function = isinstance(func, tirx.PrimFunc) and "tenloom.scheduled" not in func.attrs
    if not is_function and not isinstance(func, Model):
        raise error.ValueError("tune: expected a PrimFunc that nobody has scheduled, or a model")
    if not isinstance(seconds, int | float) or not 0 < seconds < float("inf"):
        raise error.ValueError(f"tune: expected a positive number of seconds, got {seconds!r}")
    if not hasattr(executor or concurrent.futures.Executor, "submit"):
        raise error.TypeError(f"tune: expected a concurrent.futures.Executor, got {executor!r}")
    if not isinstance(args, Sequence | None):
        raise error.TypeError(f"tune: expected a list as `args`, got {args!r}")
    search = functools.partial(_best, executor=executor, seconds=seconds, progress=progress)
    if isinstance(func, Model):
        return _tuned_model(func, args, search)
    chosen = target_or_default(target)
    if chosen._resolved().gpu:
        raise error.ValueError("tune: it varies the strategies for a CPU, and not those for a GPU")
    if args is None:
        _example_arguments(func)  # Raises here, and not in a worker, if a shape is symbolic.
    else:
        args = [as_tensor(x).numpy() if hasattr(x, "__dlpack__") else x for x in args]
        if chosen._resolved().runs_here:
            compile(func, chosen)(*_copies(args))
    best = search(
        functools.partial(_gain, func, chosen, args),
        lambda settings: _core.hash_of_schedule(_with(func, settings), chosen._resolved()),
    )
    winner = _with(func, best)
    _core.remember_tuning(func, chosen._resolved(), winner)
    return compile(winner, chosen)
