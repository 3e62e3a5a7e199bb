import collections
import random
import runpy

import pytest
from fuzz.block_steps import BlockSteps
from fuzz.cases import Scheduled, check_case
from fuzz.finding import KEPT, check_saved
from fuzz.stage_steps import StageSteps
from helpers.devices import on_gpus

from tenloom.ir import assert_structural_equal


def test_random_steps_keep_the_answer_and_most_are_accepted():
    tally = collections.Counter()
    for seed in range(500):
        check_case(seed, tally)
    assert (
        sum(count for (_, _, accepted), count in tally.items() if accepted) > 0.65 * tally.total()
    )
    never = [
        kind
        for api in (BlockSteps, StageSteps)
        for kind in api.KINDS
        if not tally[api.__name__, kind, True]
    ]
    assert not never


@pytest.mark.parametrize("path", sorted(KEPT.glob("*.py")), ids=lambda path: path.stem)
def test_a_finding_of_the_longer_search(path):
    check_saved(path)


@pytest.mark.parametrize("seed", range(12))
def test_a_saved_case_needs_no_generator(seed, tmp_path):
    check_case(seed, collections.Counter(), folder=tmp_path)
    path = tmp_path / "compiler_latest.py"
    assert_structural_equal(
        runpy.run_path(str(path))["function"](),
        Scheduled(random.Random(seed)).function(collections.Counter()),
    )
    check_saved(path)


@on_gpus
@pytest.mark.parametrize("first", range(0, 100, 20))
def test_random_programs_on_a_gpu(first, target):
    for seed in range(first, first + 20):
        check_case(seed, collections.Counter(), target)
