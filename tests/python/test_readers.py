import collections

import pytest
from fuzz.readers import READERS, check_reader


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_taken_or_refused(name):
    tally = collections.Counter()
    for seed in range(300):
        check_reader(name, seed, tally)
    assert min(tally["readers", name, outcome] for outcome in (True, False)) > 10
