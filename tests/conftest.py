import itertools
import os
import random
from pathlib import Path

import pytest

# Before Tenloom is imported: verify the IR after every pass.
os.environ.setdefault("TENLOOM_DEBUG", "verify")
os.environ["TENLOOM_CACHE"] = "off"


def pytest_addoption(parser):
    parser.addoption(
        "--one-in", type=int, default=1, help="run a fixed share of the tests, from every file"
    )
    parser.addoption("--libraries", help="stop unless Tenloom's libraries come from this folder")


def pytest_configure(config):
    if folder := config.getoption("libraries"):
        import tenloom  # noqa: F401

        if str(Path(folder, "libtenloom.so").resolve()) not in Path("/proc/self/maps").read_text():
            raise pytest.UsageError(f"the library in {folder} is not the one that is loaded")


def pytest_runtest_setup(item):
    import tenloom

    if item.get_closest_marker("cuda") and not tenloom.cuda().exist:
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("rocm") and not tenloom.rocm().exist:
        pytest.skip("needs an AMD GPU")


@pytest.hookimpl(trylast=True)  # After -k and -m have chosen.
def pytest_collection_modifyitems(config, items):
    step = config.getoption("one_in")
    by_file = itertools.groupby(items, lambda item: item.path)
    chosen = set()
    for path, tests in by_file:
        tests = list(tests)
        chosen.update(random.Random(path.name).sample(tests, -(-len(tests) // step)))
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]
