import pytest
from helpers.emulation import AARCH64, on_x86
from helpers.formulas import check_seed


@pytest.mark.parametrize("seed", range(400))
def test_random_program_matches_numpy(seed):
    check_seed(seed)


@on_x86
@pytest.mark.parametrize("seed", range(400, 480))
def test_random_program_for_neon_matches_numpy(seed):
    check_seed(seed, AARCH64)
