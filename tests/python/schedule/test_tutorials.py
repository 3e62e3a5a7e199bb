from pathlib import Path

import pytest
from helpers.support import run_python

TUTORIALS = sorted((Path(__file__).parents[3] / "examples" / "schedules").glob("*.py"))


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_runs(path):
    assert "right" in run_python(
        f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')"
    )
