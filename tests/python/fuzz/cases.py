"""One case: a program, random steps of one schedule API, and the comparison with NumPy."""

import random
import re

from helpers.devices import on_device
from helpers.support import TARGETS, assert_round_trips

import tenloom
from fuzz.block_steps import BlockSteps, NothingToDo
from fuzz.finding import Case, Reference
from fuzz.graphs import Graph
from fuzz.scripts import Script
from fuzz.stage_steps import StageSteps
from fuzz.te_source import te_source
from tenloom import s_tir, te, tirx
from tenloom.error import ScheduleError


class Scheduled:
    """A random program, and the lines of Python for the steps that it has taken."""

    def __init__(self, rng):
        self.rng = rng
        self.front_end = rng.choice(["stages", "stages", "blocks", "blocks", "script"])
        self.lines = []
        if self.front_end == "script":
            self.program = Script(rng)
            self.reference = Reference(self.program.inputs, self.program.expected, in_place=True)
        else:
            self.program = Graph(rng, scans=self.front_end == "stages")
            self.reference = Reference(
                *([x.array for x in part] for part in (self.program.inputs, self.program.outputs))
            )

    def plain(self):
        is_script = self.front_end == "script"
        return self.program.function if is_script else te.create_prim_func(self.program.params)

    def function(self, tally):
        """The function after random steps. `tally` counts each (API, step, is accepted)."""
        if self.front_end != "stages":
            start = s_tir.Schedule(self.plain())
            return self._take_steps(BlockSteps, start, lambda s: s.mod["main"], tally)
        start = te.create_schedule([value.tensor.op for value in self.program.outputs])
        params = self.program.params
        return self._take_steps(
            StageSteps, start, lambda s: tenloom.lower(s, params)["main"], tally
        )

    def _take_steps(self, api, schedule, lowered, tally):
        for _ in range(self.rng.choice([0, 2, 4, 6, 8, 10, 12])):
            kind = self.rng.choice(api.KINDS)
            trial = api(self.rng, schedule, self.lines)
            try:
                getattr(trial, kind)()
                lowered(trial.s)
            except NothingToDo:
                continue
            except ScheduleError:
                tally[api.__name__, kind, False] += 1
                continue
            except Exception:
                self.lines = trial.lines()
                raise
            tally[api.__name__, kind, True] += 1
            schedule, self.lines = trial.s, trial.lines()
        return lowered(schedule)

    def source(self):
        if self.front_end == "script":
            start = ["\n".join(self.program.script), "sch = s_tir.Schedule(main)"]
        else:
            start = [te_source(self.program.params, self.program.sizes.values())]
        if self.front_end == "stages":
            first = len(self.program.inputs)
            start.append(f"s = te.create_schedule([x.op for x in params[{first}:]])")
            return "\n".join([*start, *self.lines, 'return tenloom.lower(s, params)["main"]'])
        if self.front_end == "blocks":
            start.append("sch = s_tir.Schedule(te.create_prim_func(params))")
        return "\n".join([*start, *self.lines, 'return sch.mod["main"]'])


def _in_one_block(function):
    """Wraps the body in a GPU block of its own, so that no loop is left outside a kernel."""
    body, thread = function._field("body"), te.thread_axis("blockIdx.z")
    loop = tirx.For(te.var("block"), 0, 1, tirx.ForKind.THREAD_BINDING, body, thread)
    return tenloom._core.with_fields(function, body=loop)


def _for_gpu(rng, scheduled, plain, gpu):
    """Half the cases get automatic schedules, as do those whose own is past the device's limits."""
    if rng.random() < 0.5:
        try:
            return on_device(tenloom.compile(_in_one_block(scheduled), gpu), gpu)
        except ScheduleError as refusal:
            limits = "device.* has|must be constant|must be known before|more than the device"
            limits += "|all update one element"
            if not re.search(limits, str(refusal)):
                raise
    return on_device(tenloom.compile(plain, gpu), gpu)


def check_case(seed, tally, gpu=None, folder=None):
    """A case that fails is saved in `folder`, and so is the latest, in case it crashes."""
    rng = random.Random(seed)
    scheduled = Scheduled(rng)
    case = Case(f"Seed {seed}, by {scheduled.front_end}.", scheduled.source, scheduled.reference)
    with case.reported(folder and f"{folder}/compiler_{seed}"):
        function = scheduled.function(tally)
        if not gpu:
            case.target = rng.choice(TARGETS)
        if folder:
            case.save(f"{folder}/compiler_latest")
        assert_round_trips(function)
        if gpu:
            case.reference.check(_for_gpu(rng, function, scheduled.plain(), gpu))
        else:
            case.check(function)
