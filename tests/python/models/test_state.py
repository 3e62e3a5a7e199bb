"""Models that change buffers and inputs, their sessions, and their pickles."""

import concurrent.futures
import os
import pickle
import types
from unittest import mock

import numpy as np
import pytest
import torch

import tenloom


class Memory(torch.nn.Module):
    """Attends to all the rows that it has been given."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.project = torch.nn.Linear(16, 16)
        self.register_buffer("rows", torch.zeros(2, 300, 16))
        self.register_buffer("count", torch.ones((), dtype=torch.int64))

    def forward(self, x):
        self.rows.index_copy_(1, self.count[None], self.project(x))
        self.count += 1
        return torch.softmax(x @ self.rows.mT, -1) @ self.rows


INPUTS = torch.randn(4, 2, 1, 16, generator=torch.Generator().manual_seed(0))
WANTED = list(map(Memory().requires_grad_(False), INPUTS))


@pytest.fixture(autouse=True)
def _inference():
    torch._dynamo.reset()
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def exported():
    return tenloom.from_torch(torch.export.export(Memory(), (INPUTS[0],)))


def follows_eager(model, start=0):
    torch.testing.assert_close([model(x) for x in INPUTS[start:]], WANTED[start:])


def test_each_session_has_its_own_state(exported):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(torch.no_grad()(follows_eager), [exported.session() for _ in range(3)]))
    session = exported.session()
    session(INPUTS[0])
    after_one = session.get_state()
    assert after_one["count"] == 2
    follows_eager(session, 1)
    session.reset_state(after_one)
    follows_eager(session, 1)
    session.reset_state()
    follows_eager(session)
    with pytest.raises(ValueError, match="has no state 'row'"):
        session.reset_state({"row": after_one["rows"]})


def test_the_state_is_not_copied(exported):
    assert not [
        label
        for label, _ in exported.session().profile(INPUTS[0])
        if "(2, 300, 16)" in label or "copy" in label
    ]


def test_state_is_exported_and_pickled(exported, tmp_path):
    exported.export_library(tmp_path / "memory.so")
    for session in (exported.session(), tenloom.load_model(tmp_path / "memory.so")):
        session(INPUTS[0])
        follows_eager(pickle.loads(pickle.dumps(session)), 1)
        follows_eager(session, 1)


@mock.patch.dict(os.environ)  # Dask sets OMP_NUM_THREADS.
def test_a_model_runs_on_the_workers_of_a_cluster(exported):
    from distributed import Client

    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        got = client.gather(
            client.map(lambda x, m: m.session()(x), list(INPUTS.numpy()), m=exported)
        )
    np.testing.assert_allclose(got, [Memory()(x) for x in INPUTS], atol=1e-5)


def test_a_model_is_explained_and_tuned(exported):
    assert "At each call:" in exported.explain()
    assert "vectors of" in exported.explain()
    follows_eager(tenloom.tune(exported, 0.3, args=[INPUTS[0]], progress=False))


def test_the_backend_changes_buffers_in_place(capsys):
    module, eager = Memory(), Memory()
    address = module.rows.data_ptr()
    follows_eager(torch.compile(module, backend="tenloom", options={"report": True}))
    list(map(eager, INPUTS))
    torch.testing.assert_close(module.state_dict(), eager.state_dict())
    assert module.rows.data_ptr() == address
    assert "leaves to PyTorch nothing" in capsys.readouterr().err


def test_a_buffer_that_a_cache_object_holds_too_is_one_state():
    class Cached(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cache = types.SimpleNamespace(rows=torch.zeros(3))
            self.register_buffer("rows", self.cache.rows, persistent=False)

        def forward(self, x):
            self.cache.rows.add_(x)
            return self.rows * 2

    x = torch.tensor([1.0, 2, 3])
    model = tenloom.from_torch(torch.export.export(Cached(), (x,)))
    assert [model(x).tolist() for _ in range(2)] == [[2, 4, 6], [4, 8, 12]]


class Edits(torch.nn.Module):
    def forward(self, x, y):
        before = x.flip(0) + y
        x[1:3, ::2] += y[:2, ::2]
        y.mul_(x[0])
        return before


def test_inputs_are_changed_as_in_eager_mode():
    def with_an_unsupported_reader(x, y):
        old = torch.lgamma(x[0] + y.exp())
        return Edits()(x, y) + old

    pair = torch.randn(2, 6, 5)
    for function, compiled in [
        (Edits(), tenloom.from_torch(torch.export.export(Edits(), tuple(x.clone() for x in pair)))),
        (Edits(), torch.compile(Edits(), backend="tenloom")),
        (with_an_unsupported_reader, torch.compile(with_an_unsupported_reader, backend="tenloom")),
    ]:
        got, wanted = ([x.t().clone().t() for x in pair] for _ in range(2))
        torch.testing.assert_close([compiled(*got), *got], [function(*wanted), *wanted])


class Control(torch.nn.Module):
    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda v: v.abs() + 1, lambda v: v * v + 2, (x,))
        return torch.while_loop(
            lambda i, v: v.max() < 1000, lambda i, v: (i + 1, v * y), (torch.tensor(0), y.clone())
        )


def test_branches_and_loops_of_pytorch(capsys):
    x = torch.rand(3, 4)
    compiled = torch.compile(Control(), backend="tenloom", options={"report": True})
    for model in (compiled, tenloom.from_torch(torch.export.export(Control(), (x,)))):
        for given in (x, -x):
            torch.testing.assert_close(model(given), Control()(given))
    assert "leaves to PyTorch nothing" in capsys.readouterr().err


def imported(function, *examples):
    class Wrapper(torch.nn.Module):
        def forward(self, *args):
            return function(*args)

    return tenloom.from_torch(torch.export.export(Wrapper(), examples))


def test_a_profile_leaves_the_state(exported):
    session = exported.session()
    session(INPUTS[0])
    session.profile(INPUTS[3])
    follows_eager(session, 1)


def test_a_changed_input_must_overlap_no_other(tmp_path):
    first = imported(lambda a, b: (a.add_(1), b.add_(10))[1] * 2, torch.zeros(3), torch.zeros(3))
    first.export_library(tmp_path / "net.so")
    loaded = tenloom.load_model(tmp_path / "net.so")
    for model in (first, first.session(), pickle.loads(pickle.dumps(first)), loaded):
        x = torch.zeros(6)
        for pair in [(x[:3], x[:3]), (x[1:4], x[:3].numpy())]:
            with pytest.raises(ValueError, match=r"shares memory with .*: pass a copy"):
                model(*pair)
        assert (model(x[::2], x[1::2]).tolist(), x.tolist()) == ([20] * 3, [1, 10] * 3)


def test_a_program_that_only_writes_gives_none():
    def scale(a):
        a.mul_(3)

    x = torch.ones(2)
    assert imported(scale, torch.zeros(2))(x) is None
    assert x.tolist() == [3, 3]


@pytest.mark.parametrize("transposes", [False, True])
def test_as_strided_needs_the_strides_of_its_example(transposes, tmp_path):
    def function(a, b):
        return (a + 1).as_strided((2,), (1,)) + b[0]

    x = torch.arange(4.0).view(2, 2)
    same, other = (x.T, x) if transposes else (x, x.T)
    first = imported(function, same, torch.zeros(2, 2))
    for model in (first, first.session(), pickle.loads(pickle.dumps(first))):
        torch.testing.assert_close(model(same, x.T), function(same, x.T))
        with pytest.raises(ValueError, match="as_strided depends on the strides"):
            model(other, x)
    with pytest.raises(ValueError, match="as_strided depends on the strides"):
        first.set_input(0, other)
    with pytest.raises(NotImplementedError, match="a library cannot check"):
        first.export_library(tmp_path / "net.so")


def test_an_offset_into_the_storage_of_an_input_is_refused():
    with pytest.raises(NotImplementedError, match="storage_offset"):
        imported(lambda a: a.add_(1).as_strided((2,), (1,), 0) + 0, torch.zeros(4))


def test_an_unsupported_operator_with_effects_is_named():
    with pytest.raises(NotImplementedError, match=r"not supported: aten\.linalg_inv_ex") as refusal:
        imported(torch.linalg.inv, torch.eye(2))
    assert "with_effects" not in str(refusal.value)


def test_scattered_halves_are_added_in_float32():
    def function(x, index, ones):
        return x.scatter_add(0, index, ones), x.index_put((index,), ones, accumulate=True)

    given = torch.zeros(1).half(), torch.zeros(5000).long(), torch.ones(5000).half()
    assert [x.item() for x in imported(function, *given)(*given)] == [5000, 5000]


def test_buffers_that_view_the_same_written_memory_are_refused_by_name():
    class Overlapping(torch.nn.Module):
        def __init__(self):
            super().__init__()
            memory = torch.zeros(8)
            self.register_buffer("head", memory[:6])
            self.register_buffer("tail", memory[2:])

        def forward(self, x):
            self.head.add_(x)
            return self.tail * 2

    with pytest.raises(NotImplementedError, match="head and tail share memory"):
        tenloom.from_torch(torch.export.export(Overlapping(), (torch.ones(6),)))
