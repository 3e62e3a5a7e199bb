import pytest
from formulas import check_seed


@pytest.mark.parametrize("seed", range(400))
def test_random_program_matches_numpy(seed):
    check_seed(seed)
