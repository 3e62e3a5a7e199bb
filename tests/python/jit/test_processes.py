import multiprocessing
import os
import pickle
import sys
from pathlib import Path
from unittest import mock

import dask.array
import pytest
from dask.distributed import Client, LocalCluster
from helpers.jitted import l1_distance, plain_l1_distance
from helpers.support import assert_close, random, run_python

import tenloom
from tenloom import error

X, Y = random((23, 4)), random((6, 4), seed=1)
SAMPLE = Path(__file__).parents[2] / "data" / "jit_v1.pickle"


def local_function(shift):
    inner = tenloom.jit(lambda x: x + shift)

    @tenloom.jit
    def outer(x, y, depth=2):
        return outer(inner(x), y, depth - 1) if depth else l1_distance(x, y)

    return outer


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_multiprocessing(method):
    l1_distance(X, Y)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_close(pool.apply(l1_distance, (X, Y)), plain_l1_distance(X, Y))
        assert_close(pool.apply(local_function(0.5), (X, Y)), plain_l1_distance(X + 1, Y))


@mock.patch.dict(os.environ)  # Dask sets OMP_NUM_THREADS.
def test_map_blocks_on_a_cluster():
    blocks = dask.array.from_array(X, ((2, 3, 5, 6, 7), 4))
    options = {"n_workers": 2, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        for function, shift in [(l1_distance, 0), (local_function(1), 2)]:
            result = blocks.map_blocks(function, Y, chunks=(blocks.chunks[0], 6), dtype="float32")
            assert_close(result.compute(), plain_l1_distance(X + shift, Y))


def test_a_function_is_loaded_once():
    assert pickle.loads(pickle.dumps(l1_distance)) is l1_distance
    data = pickle.dumps(local_function(1))
    assert pickle.loads(data) is pickle.loads(data)


def test_a_function_of_the_main_module():
    code = """
        import pickle, tenloom
        @tenloom.jit
        def halve(x):
            return x / 2
        print(pickle.dumps(halve).hex())
    """
    assert_close(pickle.loads(bytes.fromhex(run_python(code)))(X), X / 2)


def test_the_sample_of_version_1():
    if sys.version_info[:2] == (3, 11):
        assert_close(pickle.loads(SAMPLE.read_bytes())(X), X / 2)
    else:
        with pytest.raises(error.ValueError, match=r"bytecode of Python 3\.11"):
            pickle.loads(SAMPLE.read_bytes())
