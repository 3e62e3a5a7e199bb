import collections

import pytest
from devices import on_gpus
from fuzz.block_steps import BlockSteps
from fuzz.cases import check_case
from fuzz.stage_steps import StageSteps


def test_random_steps_keep_the_answer_and_most_are_accepted():
    tally = collections.Counter()
    for seed in range(500):
        check_case(seed, tally)
    assert (
        sum(count for (_, _, accepted), count in tally.items() if accepted) > 0.65 * tally.total()
    )
    never = [
        kind
        for door in (BlockSteps, StageSteps)
        for kind in door.KINDS
        if not tally[door.__name__, kind, True]
    ]
    assert not never


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(2967, id="a scan's cell inside a split of time that does not divide"),
        pytest.param(39028, id="rfactor of a block whose condition keeps it in bounds"),
        pytest.param(47233, id="a vectorized stage attached inside another"),
        pytest.param(48520, id="a vectorized update inside a vectorized loop"),
        pytest.param(11621, id="a conditional division that all iterations share"),
    ],
)
def test_a_finding_of_the_longer_search(seed):
    check_case(seed, collections.Counter())


@on_gpus
@pytest.mark.parametrize("first", range(0, 100, 20))
def test_random_programs_on_a_gpu(first, target):
    for seed in range(first, first + 20):
        check_case(seed, collections.Counter(), target)
