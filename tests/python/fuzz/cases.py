"""One case: a program, some steps through one front door, and the comparison."""

import random
import re

import numpy as np
from devices import on_device
from support import FILLER, GUARD, TARGETS, assert_round_trips, assert_same, run

import tenloom
from fuzz.block_steps import BlockSteps, NothingToDo
from fuzz.graphs import Graph
from fuzz.scripts import Script
from fuzz.stage_steps import StageSteps
from tenloom import s_tir, te, tirx
from tenloom.error import ScheduleError


def _take_steps(rng, door, schedule, copy, check, tally):
    """Gives the schedule with the steps that were accepted. `tally` counts (door, step,
    accepted)."""
    for _ in range(rng.choice([0, 2, 4, 6, 8, 10, 12])):
        kind = rng.choice(door.KINDS)
        trial = copy(schedule)
        try:
            getattr(door(rng, trial), kind)()
            check(trial)
        except NothingToDo:
            continue
        except ScheduleError:
            tally[door.__name__, kind, False] += 1
        else:
            tally[door.__name__, kind, True] += 1
            schedule = trial
    return schedule


def _by_blocks(rng, function, tally):
    return _take_steps(
        rng, BlockSteps, s_tir.Schedule(function), s_tir.Schedule.copy, lambda s: None, tally
    ).mod["main"]


def _by_stages(rng, graph, tally):
    def lowered(s):
        return tenloom.lower(s, graph.params)["main"]

    start = te.create_schedule([value.tensor.op for value in graph.outputs])
    return lowered(_take_steps(rng, StageSteps, start, te.Schedule.normalize, lowered, tally))


def _run_in_place(kernel, inputs):
    memory = np.full((len(inputs), 2 * GUARD + inputs[0].nbytes), FILLER, np.uint8)
    arrays = [
        row[GUARD:-GUARD].view(x.dtype).reshape(x.shape)
        for row, x in zip(memory, inputs, strict=True)
    ]
    for array, x in zip(arrays, inputs, strict=True):
        array[...] = x
    kernel(*arrays)
    assert (memory[:, :GUARD] == FILLER).all()
    assert (memory[:, -GUARD:] == FILLER).all()
    return arrays


def _in_one_block(function):
    """So that no loop is left unbound."""
    body, thread = function._field("body"), te.thread_axis("blockIdx.z")
    loop = tirx.For(te.var("block"), 0, 1, tirx.ForKind.THREAD_BINDING, body, thread)
    return tenloom._core.with_fields(function, body=loop)


def _for_gpu(rng, scheduled, plain, gpu):
    """Half the cases get automatic schedules, as do those whose own is past the device's limits."""
    if rng.random() < 0.5:
        try:
            return on_device(tenloom.compile(_in_one_block(scheduled), gpu), gpu)
        except ScheduleError as refusal:
            if not re.search("device.* has|must be constant|more than the device", str(refusal)):
                raise
    return on_device(tenloom.compile(plain, gpu), gpu)


def scheduled_case(rng, tally):
    door = rng.choice(["stages", "stages", "blocks", "blocks", "script"])
    program = Script(rng) if door == "script" else Graph(rng, scans=door == "stages")
    plain = program.function if door == "script" else te.create_prim_func(program.params)
    function = (
        _by_stages(rng, program, tally) if door == "stages" else _by_blocks(rng, plain, tally)
    )
    return door, program, plain, function


def check_case(seed, tally, gpu=None):
    rng = random.Random(seed)
    door, program, plain, function = scheduled_case(rng, tally)
    try:
        assert_round_trips(function)
        kernel = (
            _for_gpu(rng, function, plain, gpu)
            if gpu
            else tenloom.compile(function, rng.choice(TARGETS))
        )
        if door == "script":
            actual, expected = _run_in_place(kernel, program.inputs), program.expected
        else:
            expected = [value.array for value in program.outputs]
            actual = run(kernel, [value.array for value in program.inputs], *expected)
        for got, wanted in zip(
            actual if isinstance(actual, list) else [actual], expected, strict=True
        ):
            assert_same(got, wanted)
    except Exception as failure:
        raise AssertionError(f"seed {seed}, by {door}:\n{function}") from failure
