import concurrent.futures
import os
from unittest import mock

import numpy as np
import pytest
from helpers.support import assert_close, build, matmul, random, run

import tenloom
from tenloom import _tune, te
from tenloom.s_tir import Schedule


def product(*sizes):
    return te.create_prim_func(matmul(*sizes))


def assert_multiplies(kernel, m, n, depth):
    x, y = random((m, depth)), random((depth, n), seed=1)
    assert_close(run(kernel, [x, y], x @ y), x @ y)


def test_explain_gives_the_fusion_the_tile_the_scratch_and_the_script():
    a, b, c = matmul(200, 300, 400)
    doubled = te.compute(c.shape, lambda i, j: c[i, j] * 2, "doubled")
    kernel = build(a, b, te.compute(c.shape, lambda i, j: doubled[i, j] + 1, "out"))
    text = kernel.explain()
    for part in [
        "no work: doubled",
        "C is a contraction",
        "out is fused",
        "  B_pack: ",
        "registers",
    ]:
        assert part in text
    assert text.endswith(kernel.inspect_source("script"))
    assert repr(text) == str(text)


def test_explain_says_that_a_schedule_was_obeyed():
    s = Schedule(product(8, 8, 8))
    s.split(s.get_loops("C")[0], [2, 4])
    assert "as they were written or scheduled" in tenloom.compile(s.mod).explain()


def test_a_loaded_library_cannot_explain(tmp_path):
    tenloom.compile(product(8, 8, 8)).export_library(tmp_path / "k.so")
    with pytest.raises(TypeError, match="cannot be explained"):
        tenloom.runtime.load_module(tmp_path / "k.so").explain()


def test_tune_shows_progress_and_keeps_the_answer(capsys):
    assert_multiplies(tenloom.tune(product(70, 90, 50), seconds=1), 70, 90, 50)
    assert "of 1.0 s" in capsys.readouterr().err


def test_every_neighbour_keeps_the_answer():
    func = product(70, 150, 900)
    for settings in _tune._neighbours({}):
        assert_multiplies(tenloom.compile(_tune._with(func, settings)), 70, 150, 900)


def test_the_cache_keeps_the_winner(monkeypatch, tmp_path):
    monkeypatch.setenv("TENLOOM_CACHE", str(tmp_path / "cache"))
    winner = {"tile_rows": 25}
    monkeypatch.setattr(_tune, "_gain", lambda _, __, args, old, new: 2 if new == winner else 1)
    usual = tenloom.compile(product(64, 64, 64)).explain()
    tuned = tenloom.tune(product(64, 64, 64), seconds=600, progress=False)
    assert "Its tile is 2 rows" in tuned.explain()
    assert tenloom.compile(product(64, 64, 64)).explain() == tuned.explain() != usual
    assert_multiplies(tuned, 64, 64, 64)


def test_tune_leaves_the_arguments_as_they_were():
    func = product(te.var("m"), 40, 30)
    with pytest.raises(ValueError, match="pass a typical call's `args`"):
        tenloom.tune(func)
    args = [random((20, 30)), random((30, 40)), np.zeros((20, 40), "float32")]
    assert_multiplies(tenloom.tune(func, 1, args=args, progress=False), 7, 40, 30)
    assert not args[2].any()
    with pytest.raises(TypeError, match="3 arguments"):
        tenloom.tune(func, args=args[:2])


@pytest.mark.parametrize("seconds", [0, -1, "2", None, float("nan"), float("inf")])
def test_tune_needs_a_time(seconds):
    with pytest.raises(ValueError, match="positive number of seconds"):
        tenloom.tune(product(4, 4, 4), seconds)


@mock.patch.dict(os.environ)  # Dask sets OMP_NUM_THREADS.
def test_a_dask_cluster_runs_the_trials():
    from dask.distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        client.run(_tune._example_arguments, product(2, 2, 2))
        executor = client.get_executor()
        assert isinstance(executor, concurrent.futures.Executor)
        kernel = tenloom.tune(product(24, 40, 16), 600, executor=executor, progress=False)
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(counts.values()) >= 2
    assert_multiplies(kernel, 24, 40, 16)
