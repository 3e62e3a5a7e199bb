"""State, sampling and errors."""

import collections
import concurrent.futures
import copy
import json
import shutil

import gguf
import numpy as np
import pytest
import torch
from helpers.language_models import as_gguf, distance, gguf_files, ids, logits_of, saved
from helpers.support import run_python

import tenloom
from tenloom.llm._sampling import Sampler


def test_a_session_rewinds(model, network):
    session, first, second = model.session(), ids(30), ids(9, seed=1)
    session.feed(first)
    session.rewind(12)
    assert distance(session.feed(second), logits_of(network, first[:12] + second)[-1]) < 1e-5
    assert session.tokens == tuple(first[:12] + second)
    with pytest.raises(ValueError, match="cannot rewind 21 tokens to 22"):
        session.rewind(22)
    with pytest.raises(TypeError, match="a count of tokens"):
        session.rewind(1.5)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_session_goes_its_own_way(model, network, copied):
    session, first = model.session(), ids(7)
    session.feed(first)
    other = copied(session)
    for each, token in ((other, 3), (session, 4)):
        assert distance(each.feed([token]), logits_of(network, [*first, token])[-1]) < 1e-5
    with pytest.raises(TypeError, match="load it again"):
        copied(model)


def test_sessions_run_at_once_and_decode_as_transformers_does(model, network):
    def decoded(seed):
        return list(
            model.session().generate_tokens(ids(5 + seed, seed), max_tokens=25, stop_tokens=())
        )

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(decoded, range(4)))
    for seed, reply in enumerate(replies):
        logits = logits_of(network, ids(5 + seed, seed) + reply)
        assert reply == logits[4 + seed : -1].argmax(1).tolist()


def test_generators_of_one_session_may_take_turns(model):
    session, options = model.session(), {"max_tokens": 6, "stop_tokens": ()}
    alone = [list(model.session().generate_tokens(ids(9, n), **options)) for n in (0, 1)]
    together = zip(*(session.generate_tokens(ids(9, n), **options) for n in (0, 1)), strict=True)
    assert list(together) == list(zip(*alone, strict=True))


def test_generation_ends_at_a_stop_token_or_the_context(model):
    session = model.session()
    reply = list(session.generate_tokens(ids(290), stop_tokens=()))
    assert len(reply) == 11
    stopped = list(session.generate_tokens(ids(290), stop_tokens=[reply[4]]))
    assert stopped == reply[: reply.index(reply[4])]


def test_a_seed_decides_the_draws(model):
    def drawn(seed):
        return "".join(model.generate("The sky", max_tokens=20, temperature=1, seed=seed))

    assert drawn(1) == drawn(1) != drawn(2)


@pytest.mark.parametrize(("top_k", "top_p"), [(None, 1), (4, 1), (None, 0.7), (5, 0.8), (1, 1)])
def test_draws_have_the_distribution_of_transformers(top_k, top_p):
    from transformers.generation import logits_process as steps

    logits = np.random.default_rng(0).standard_normal(12, "float32")
    scores = torch.from_numpy(logits[None] / 0.7)
    for step in (steps.TopKLogitsWarper(top_k or 12), steps.TopPLogitsWarper(top_p)):
        scores = step(None, scores)
    expected, sample = scores.softmax(1)[0].numpy(), Sampler(0.7, top_k, top_p, 0)
    counts = collections.Counter(sample(logits) for _ in range(4000))
    assert set(counts) <= set(np.flatnonzero(expected))
    np.testing.assert_allclose([counts[n] / 4000 for n in range(12)], expected, atol=0.03)


@pytest.mark.unsanitized
def test_the_cache_takes_memory_only_as_it_fills(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 2**22}))
    printed = run_python(f"""
        import resource, sys, tenloom
        session = tenloom.llm.load({str(tmp_path)!r}).session()
        session.feed([5] * 1000)
        assert not {{"torch", "transformers"}} & sys.modules.keys()
        print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
    """)
    assert int(printed) < 400_000  # In KiB. The whole cache has 2 GiB.


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda s: s.feed(ids(297)), ValueError, "301 tokens do not fit the context of 300"),
        (lambda s: s.generate(ids(301)), ValueError, "301 tokens do not fit the context of 300"),
        (lambda s: s.feed([]), ValueError, "at least one token"),
        (lambda s: s.feed([3, 301]), ValueError, "under 301, got 301"),
        (lambda s: s.feed([-1]), ValueError, "got -1"),
        (lambda s: s.feed([1.5]), TypeError, "expected token ids"),
        (lambda s: s.feed("text"), TypeError, "expected token ids"),
        (lambda s: s.generate({"role": "user"}), TypeError, "expected text, messages or ids"),
        (lambda s: s.generate([{"role": "user"}]), ValueError, "a role and content"),
        (lambda s: s.generate("a\udc80"), ValueError, "not UTF-8"),
        (lambda s: s.generate("a", temperature=-1), ValueError, "temperature"),
        (lambda s: s.generate("a", top_p=0), ValueError, "top_p"),
        (lambda s: s.generate("a", top_k=2.5), ValueError, "top_k"),
        (lambda s: s.generate("a", seed=-1), ValueError, "seed"),
        (lambda s: s.generate("a", stop_tokens=1), TypeError, "stop_tokens"),
    ],
)
def test_a_bad_call_is_refused_and_loses_nothing(model, network, call, kind, message):
    session = model.session()
    session.feed(ids(4))
    with pytest.raises(kind, match=message):
        call(session)
    assert distance(session.feed([7]), logits_of(network, [*ids(4), 7])[-1]) < 1e-5


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"model_type": "gpt2"}, NotImplementedError, "architecture 'gpt2'"),
        ({"hidden_act": "gelu"}, NotImplementedError, "activation 'gelu'"),
        ({"rope_parameters": {"rope_type": "longrope"}}, NotImplementedError, "'longrope'"),
        ({"num_hidden_layers": 3}, ValueError, "no tensor 'blk.2"),
        ({"num_hidden_layers": 1}, NotImplementedError, "no use for 'blk.1"),
        ({"num_key_value_heads": 4}, ValueError, r"attn_[kv].weight' of shape \(64, 64\)"),
        ({"num_attention_heads": 0}, ValueError, "config.json.* heads, got 0"),
        ({"rms_norm_eps": None}, ValueError, "epsilon, got None"),
        ({"rope_parameters": {"rope_theta": None}}, ValueError, "base, got None"),
        ({"num_key_value_heads": 3}, ValueError, "cannot share"),
    ],
)
def test_a_bad_configuration_is_named(folder, tmp_path, change, kind, message):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(kind, match=message):
        tenloom.llm.load(tmp_path)


def test_a_cut_file_is_named(network, tmp_path):
    path = as_gguf(saved(network, tmp_path), "Q8_0")
    whole = path.read_bytes()
    for length in (5, 20, 200, 3000, 8000, len(whole) // 2, len(whole) - 40):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"Q8_0\.gguf' is cut short"):
            tenloom.llm.load(path)
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"cannot read .*model\.safetensors"):
        tenloom.llm.load(tmp_path)
    with pytest.raises(ValueError, match="neither a GGUF file nor"):
        tenloom.llm.load(weights)
    with pytest.raises(FileNotFoundError, match=r"no file or folder 'a/b\.gguf'"):
        tenloom.llm.load("a/b.gguf")


def test_an_unknown_type_is_named(folder, tmp_path):
    def encode(_, values):
        blocks = np.zeros((len(values), values.shape[1] // 32 * 18), "uint8")
        return blocks, gguf.GGMLQuantizationType.IQ4_NL

    gguf_files["write"](folder, tmp_path / "a.gguf", encode)
    with pytest.raises(NotImplementedError, match="has the type IQ4_NL"):
        tenloom.llm.load(tmp_path / "a.gguf")
    with pytest.raises(ValueError, match=r"one of q8_0, .* got 'q3'"):
        tenloom.llm.load(folder, quantize="q3")
